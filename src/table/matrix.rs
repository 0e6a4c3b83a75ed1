//! Tables from `ndarray` matrices, for programs that use linclass as a library.

use ndarray::ArrayRef2;

use super::{Batch, Column, Conventions, ParseOptions, Storage, Strings, Survey, Table, choose_storage, describe};
use crate::error::{Result, ensure};

impl Batch {
    /// One vector column, which holds the matrix's rows.
    pub fn from_matrix(matrix: &ArrayRef2<f32>) -> Result<Self> {
        ensure!(matrix.ncols() > 0, InvalidColumn, "the matrix has no columns");
        let column = Column::vectors(matrix.ncols(), matrix.iter().copied().collect(), None)?;
        Ok(Self { rows: matrix.nrows(), columns: vec![column] })
    }
}

impl Table {
    /// The names of the columns that [`Self::from_matrix`] makes.
    pub const MATRIX_COLUMN: &str = "features";
    pub const LABEL_COLUMN: &str = "label";

    /// A table of the vector column `features`, which holds the matrix's rows, and the column `label`.
    pub fn from_matrix(matrix: &ArrayRef2<f32>, labels: impl IntoIterator<Item = impl ToString>) -> Result<Self> {
        let Batch { rows, mut columns } = Batch::from_matrix(matrix)?;
        let mut spellings = Strings::default();
        let count = labels.into_iter().map(|label| spellings.push(&label.to_string())).count();
        ensure!(count == rows && rows > 0, InvalidTarget, "the matrix has {rows} rows, and there are {count} labels");
        columns.push(Column::Text(spellings.finish()));

        let options = ParseOptions::default();
        let mut described = Vec::new();
        for (name, column) in [Self::MATRIX_COLUMN, Self::LABEL_COLUMN].into_iter().zip(&mut columns) {
            let survey_as = |storage: Storage| {
                let converted = storage.convert(column, rows, &options);
                let mut survey = Survey::default();
                survey.add(&converted.findings).map(|()| (survey, converted.column))
            };
            let first_guess =
                if name == Self::MATRIX_COLUMN { Storage::Vectors(matrix.ncols()) } else { Storage::Words };
            let (storage, _) =
                choose_storage(&survey_as(first_guess)?.0, Conventions::default(), Conventions::default());
            let (survey, stored) = survey_as(storage)?;
            described.push(describe(name, &survey, rows, options.clone(), false, &mut Vec::new()));
            *column = stored;
        }
        Ok(Self { columns: described, batches: vec![Batch { rows, columns }] })
    }
}
