//! The names of stored files, which are the same in a folder and in a bucket. They hold ids, never users' text.

/// The file that says which database the others belong to.
pub(super) const OWNER_FILE: &str = "owner";

#[derive(Clone, Copy)]
pub enum BlobKind {
    Dataset,
    Model,
    Log,
}

/// Whether a file is in use, or has been set aside because no row names it.
#[derive(Clone, Copy)]
pub(super) enum Area {
    Live,
    Orphans,
}

impl BlobKind {
    pub(super) const ALL: [Self; 3] = [Self::Dataset, Self::Model, Self::Log];

    pub(super) fn folder(self, area: Area) -> &'static str {
        match (area, self) {
            (Area::Live, Self::Dataset) => "datasets",
            (Area::Live, Self::Model) => "models",
            (Area::Live, Self::Log) => "logs",
            (Area::Orphans, Self::Log) => "orphans/logs",
            (Area::Orphans, Self::Dataset) => "orphans/datasets",
            (Area::Orphans, Self::Model) => "orphans/models",
        }
    }

    fn extension(self) -> &'static str {
        match self {
            // A file keeps this name whatever its format, which only in the first was an Arrow stream.
            Self::Dataset => ".arrows",
            Self::Model => ".model",
            Self::Log => ".log",
        }
    }

    pub(super) fn key(self, area: Area, id: &str) -> String {
        format!("{}/{id}{}", self.folder(area), self.extension())
    }

    /// Returns `None` for a file that linclass did not put there.
    pub(super) fn id_of(self, file_name: &str) -> Option<String> {
        let is_id = |id: &&str| id.len() == 32 && uuid::Uuid::try_parse(id).is_ok();
        file_name.strip_suffix(self.extension()).filter(is_id).map(str::to_owned)
    }
}
