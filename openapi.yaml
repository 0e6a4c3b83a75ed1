openapi: 3.1.0
info:
  title: linclass
  description: Trains and serves linear classifiers.
  license:
    name: MIT OR Apache-2.0
  version: 0.6.0
paths:
  /api/v1/datasets:
    get:
      tags:
      - datasets
      summary: List datasets, the newest first
      operationId: list_datasets
      parameters:
      - name: limit
        in: query
        description: By default 100.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      - name: after
        in: query
        description: The `next` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Page_DatasetSummary'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    post:
      tags:
      - datasets
      summary: Upload a file
      description: Several multipart `data` files, or a zip of tables, are the parts of one dataset.
      operationId: upload_dataset
      parameters:
      - name: name
        in: query
        description: By default the first file's name, if it was sent as multipart.
        required: false
        schema:
          type: string
      - name: absent
        in: query
        description: Whether a column that only some files have is an error (the default), or is missing in the others.
        required: false
        schema:
          type: string
          description: What it means if some rows or parts lack a column that others have.
          enum:
          - error
          - missing
      - name: format
        in: query
        required: false
        schema:
          type: string
          enum:
          - csv
          - tsv
          - json
          - jsonl
          - parquet
          - arrow
          - libsvm
          - npz
          - xlsx
          - arff
          - fasttext
      - name: delimiter
        in: query
        description: One character, or `comma`, `semicolon`, `tab`, `bar`, `space` or `none`.
        required: false
        schema:
          type: string
      - name: header
        in: query
        description: Whether the first row holds the names.
        required: false
        schema:
          type: boolean
      - name: skip_rows
        in: query
        description: How many non-blank rows to skip above the table.
        required: false
        schema:
          type: integer
          minimum: 0
      - name: decimal
        in: query
        required: false
        schema:
          type: string
          enum:
          - .
          - ','
      - name: date_order
        in: query
        required: false
        schema:
          type: string
          description: The order of day, month and year in a date such as 03/04/25.
          enum:
          - dmy
          - mdy
          - ymd
      - name: missing
        in: query
        description: Cells that mean missing, separated by commas.
        required: false
        schema:
          type: string
      - name: encoding
        in: query
        description: A WHATWG label, such as `utf-8`, `windows-1252` or `utf-16le`.
        required: false
        schema:
          type: string
      - name: sheet
        in: query
        description: A sheet's name, or its number counted from 1.
        required: false
        schema:
          type: string
      - name: case_sensitive
        in: query
        description: Keeps levels apart that differ only in case.
        required: false
        schema:
          type: boolean
      - name: Idempotency-Key
        in: header
        description: For 24 hours, the same request with the same key makes nothing new, and is answered with what the first one made.
        required: false
        schema:
          type: string
          maxLength: 255
          minLength: 1
          pattern: ^[ -~]+$
      requestBody:
        content:
          application/octet-stream:
            schema:
              $ref: '#/components/schemas/File'
          multipart/form-data:
            schema:
              $ref: '#/components/schemas/FilesForm'
        required: true
      responses:
        '201':
          description: The dataset
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Dataset'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/datasets/combine:
    post:
      tags:
      - datasets
      summary: Combine datasets
      description: The new dataset has the rows of its parts, in order, and copies none of them. Columns are matched by name.
      operationId: combine_datasets
      parameters:
      - name: Idempotency-Key
        in: header
        description: For 24 hours, the same request with the same key makes nothing new, and is answered with what the first one made.
        required: false
        schema:
          type: string
          maxLength: 255
          minLength: 1
          pattern: ^[ -~]+$
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/CombineRequest'
        required: true
      responses:
        '201':
          description: The dataset
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Dataset'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/datasets/import:
    post:
      tags:
      - datasets
      summary: Import the files under an S3 prefix as a dataset
      description: It waits for the end unless `wait` says otherwise, and goes on if the client hangs up. The query's options are for the files.
      operationId: import_dataset
      parameters:
      - name: wait
        in: query
        description: Seconds to wait for the end. More than an hour counts as an hour.
        required: false
        schema:
          type: number
          format: double
          minimum: 0
      - name: format
        in: query
        required: false
        schema:
          type: string
          enum:
          - csv
          - tsv
          - json
          - jsonl
          - parquet
          - arrow
          - libsvm
          - npz
          - xlsx
          - arff
          - fasttext
      - name: delimiter
        in: query
        description: One character, or `comma`, `semicolon`, `tab`, `bar`, `space` or `none`.
        required: false
        schema:
          type: string
      - name: header
        in: query
        description: Whether the first row holds the names.
        required: false
        schema:
          type: boolean
      - name: skip_rows
        in: query
        description: How many non-blank rows to skip above the table.
        required: false
        schema:
          type: integer
          minimum: 0
      - name: decimal
        in: query
        required: false
        schema:
          type: string
          enum:
          - .
          - ','
      - name: date_order
        in: query
        required: false
        schema:
          type: string
          description: The order of day, month and year in a date such as 03/04/25.
          enum:
          - dmy
          - mdy
          - ymd
      - name: missing
        in: query
        description: Cells that mean missing, separated by commas.
        required: false
        schema:
          type: string
      - name: encoding
        in: query
        description: A WHATWG label, such as `utf-8`, `windows-1252` or `utf-16le`.
        required: false
        schema:
          type: string
      - name: sheet
        in: query
        description: A sheet's name, or its number counted from 1.
        required: false
        schema:
          type: string
      - name: case_sensitive
        in: query
        description: Keeps levels apart that differ only in case.
        required: false
        schema:
          type: boolean
      - name: Idempotency-Key
        in: header
        description: For 24 hours, the same request with the same key makes nothing new, and is answered with what the first one made.
        required: false
        schema:
          type: string
          maxLength: 255
          minLength: 1
          pattern: ^[ -~]+$
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ImportRequest'
        required: true
      responses:
        '201':
          description: The dataset
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Dataset'
        '202':
          description: The import is still running
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Import'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/datasets/{id}:
    get:
      tags:
      - datasets
      summary: Read a dataset's profile
      operationId: get_dataset
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The dataset
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Dataset'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    delete:
      tags:
      - datasets
      summary: Delete a dataset that no queued or running job needs, and that is part of no other
      operationId: delete_dataset
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        '204':
          description: It is gone
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/datasets/{id}/histograms:
    get:
      tags:
      - datasets
      summary: See how numbers, times and the lengths of texts are distributed
      description: A page covers `limit` columns, and has an item for each of those that is a number, a time or a text.
      operationId: dataset_histograms
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: limit
        in: query
        description: By default 100.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      - name: after
        in: query
        description: The `next` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Page_Histogram'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/datasets/{id}/rows:
    get:
      tags:
      - datasets
      summary: Preview rows as they were read
      operationId: preview_dataset
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: limit
        in: query
        description: By default 100.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      - name: after
        in: query
        description: The `next` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Page_Record'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/imports:
    get:
      tags:
      - datasets
      summary: List imports, the newest first
      operationId: list_imports
      parameters:
      - name: limit
        in: query
        description: By default 100.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      - name: after
        in: query
        description: The `next` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Page_Import'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/imports/{id}:
    get:
      tags:
      - datasets
      summary: Follow an import
      operationId: get_import
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: wait
        in: query
        description: Seconds to wait for the end. More than an hour counts as an hour.
        required: false
        schema:
          type: number
          format: double
          minimum: 0
      responses:
        '200':
          description: The import
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Import'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/imports/{id}/cancel:
    post:
      tags:
      - datasets
      summary: Cancel an import that has not ended
      operationId: cancel_import
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The cancelled import
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Import'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/jobs:
    get:
      tags:
      - jobs
      summary: List jobs, the newest first
      operationId: list_jobs
      parameters:
      - name: limit
        in: query
        description: By default 100.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      - name: after
        in: query
        description: The `next` of the page before.
        required: false
        schema:
          type: string
      - name: status
        in: query
        required: false
        schema:
          type: string
          enum:
          - queued
          - running
          - succeeded
          - failed
          - cancelled
      responses:
        '200':
          description: A page
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Page_Job'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    post:
      tags:
      - jobs
      summary: Train a model
      description: The body is a spec, or multipart with the file as `data` and the spec as `spec`. The query's options are for that file.
      operationId: create_job
      parameters:
      - name: wait
        in: query
        description: Seconds to wait for the end. More than an hour counts as an hour.
        required: false
        schema:
          type: number
          format: double
          minimum: 0
      - name: format
        in: query
        required: false
        schema:
          type: string
          enum:
          - csv
          - tsv
          - json
          - jsonl
          - parquet
          - arrow
          - libsvm
          - npz
          - xlsx
          - arff
          - fasttext
      - name: delimiter
        in: query
        description: One character, or `comma`, `semicolon`, `tab`, `bar`, `space` or `none`.
        required: false
        schema:
          type: string
      - name: header
        in: query
        description: Whether the first row holds the names.
        required: false
        schema:
          type: boolean
      - name: skip_rows
        in: query
        description: How many non-blank rows to skip above the table.
        required: false
        schema:
          type: integer
          minimum: 0
      - name: decimal
        in: query
        required: false
        schema:
          type: string
          enum:
          - .
          - ','
      - name: date_order
        in: query
        required: false
        schema:
          type: string
          description: The order of day, month and year in a date such as 03/04/25.
          enum:
          - dmy
          - mdy
          - ymd
      - name: missing
        in: query
        description: Cells that mean missing, separated by commas.
        required: false
        schema:
          type: string
      - name: encoding
        in: query
        description: A WHATWG label, such as `utf-8`, `windows-1252` or `utf-16le`.
        required: false
        schema:
          type: string
      - name: sheet
        in: query
        description: A sheet's name, or its number counted from 1.
        required: false
        schema:
          type: string
      - name: case_sensitive
        in: query
        description: Keeps levels apart that differ only in case.
        required: false
        schema:
          type: boolean
      - name: Idempotency-Key
        in: header
        description: For 24 hours, the same request with the same key makes nothing new, and is answered with what the first one made.
        required: false
        schema:
          type: string
          maxLength: 255
          minLength: 1
          pattern: ^[ -~]+$
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Spec'
          multipart/form-data:
            schema:
              $ref: '#/components/schemas/JobForm'
        required: true
      responses:
        '200':
          description: The job ended within `wait`; see its `status`
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        '202':
          description: The job is queued or running
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/jobs/{id}:
    get:
      tags:
      - jobs
      summary: Read a job
      operationId: get_job
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: wait
        in: query
        description: Seconds to wait for the end. More than an hour counts as an hour.
        required: false
        schema:
          type: number
          format: double
          minimum: 0
      responses:
        '200':
          description: The job
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/jobs/{id}/cancel:
    post:
      tags:
      - jobs
      summary: Cancel a job that has not ended
      operationId: cancel_job
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The cancelled job
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/jobs/{id}/events:
    get:
      tags:
      - jobs
      summary: Follow a job
      operationId: job_events
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: Server-sent events
          content:
            text/event-stream:
              schema:
                $ref: '#/components/schemas/JobEvent'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/models:
    get:
      tags:
      - models
      summary: List models by name, each as its newest version
      operationId: list_models
      parameters:
      - name: limit
        in: query
        description: By default 100.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      - name: after
        in: query
        description: The `next` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Page_ModelSummary'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/models/compare:
    post:
      tags:
      - predictions
      summary: Measure several models on the same dataset, with intervals for their differences
      operationId: compare
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Comparing'
        required: true
      responses:
        '200':
          description: The figures
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Comparison'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/models/import:
    post:
      tags:
      - models
      summary: Import a model that was exported as JSON, as a new version
      operationId: import_model
      parameters:
      - name: name
        in: query
        description: By default the name that it was exported under.
        required: false
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: For 24 hours, the same request with the same key makes nothing new, and is answered with what the first one made.
        required: false
        schema:
          type: string
          maxLength: 255
          minLength: 1
          pattern: ^[ -~]+$
      requestBody:
        content:
          application/json:
            schema:
              type: object
          multipart/form-data:
            schema:
              $ref: '#/components/schemas/FileForm'
        required: true
      responses:
        '201':
          description: The model
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Model'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/models/{name}/aliases/{alias}:
    put:
      tags:
      - models
      summary: Point an alias at a version, atomically
      operationId: set_alias
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      - name: alias
        in: path
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/AliasTarget'
        required: true
      responses:
        '200':
          description: The alias
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Alias'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    delete:
      tags:
      - models
      summary: Delete an alias
      operationId: delete_alias
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      - name: alias
        in: path
        required: true
        schema:
          type: string
      responses:
        '204':
          description: It is gone
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/models/{name}/feedback:
    post:
      tags:
      - monitoring
      summary: Give the true labels of logged rows
      description: Each row has the log's key and the model's target. A later label for a key replaces an earlier one.
      operationId: feedback
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      - name: key
        in: query
        description: The column of keys. By default the log's key.
        required: false
        schema:
          type: string
      - name: target
        in: query
        description: The column of labels. By default the model's target.
        required: false
        schema:
          type: string
      - name: count
        in: query
        description: With `false`, the labels are only stored, and the log is not searched for their keys.
        required: false
        schema:
          type: boolean
      - name: format
        in: query
        required: false
        schema:
          type: string
          enum:
          - csv
          - tsv
          - json
          - jsonl
          - parquet
          - arrow
          - libsvm
          - npz
          - xlsx
          - arff
          - fasttext
      - name: delimiter
        in: query
        description: One character, or `comma`, `semicolon`, `tab`, `bar`, `space` or `none`.
        required: false
        schema:
          type: string
      - name: header
        in: query
        description: Whether the first row holds the names.
        required: false
        schema:
          type: boolean
      - name: skip_rows
        in: query
        description: How many non-blank rows to skip above the table.
        required: false
        schema:
          type: integer
          minimum: 0
      - name: decimal
        in: query
        required: false
        schema:
          type: string
          enum:
          - .
          - ','
      - name: date_order
        in: query
        required: false
        schema:
          type: string
          description: The order of day, month and year in a date such as 03/04/25.
          enum:
          - dmy
          - mdy
          - ymd
      - name: missing
        in: query
        description: Cells that mean missing, separated by commas.
        required: false
        schema:
          type: string
      - name: encoding
        in: query
        description: A WHATWG label, such as `utf-8`, `windows-1252` or `utf-16le`.
        required: false
        schema:
          type: string
      - name: sheet
        in: query
        description: A sheet's name, or its number counted from 1.
        required: false
        schema:
          type: string
      - name: case_sensitive
        in: query
        description: Keeps levels apart that differ only in case.
        required: false
        schema:
          type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/JsonRows'
          application/octet-stream:
            schema:
              $ref: '#/components/schemas/File'
          multipart/form-data:
            schema:
              $ref: '#/components/schemas/FileForm'
        required: true
      responses:
        '200':
          description: The labels are stored
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/FeedbackReceipt'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/models/{name}/log:
    get:
      tags:
      - monitoring
      summary: Read a log's settings, and how much it holds
      operationId: get_log
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      - name: count
        in: query
        description: With `false`, the log is not searched for the keys of its labels.
        required: false
        schema:
          type: boolean
      responses:
        '200':
          description: The log
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/LogStatus'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    put:
      tags:
      - monitoring
      summary: Log the rows that a model scores, and its answers
      description: It covers every version. Sending this again changes `days` and `keep`.
      operationId: set_log
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/LogSettings'
        required: true
      responses:
        '200':
          description: The log
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/LogStatus'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    delete:
      tags:
      - monitoring
      summary: Turn a log off, and delete its rows and labels
      operationId: delete_log
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      responses:
        '204':
          description: It is gone
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/models/{name}/log/dataset:
    post:
      tags:
      - monitoring
      summary: Make a dataset of the logged rows that have a label
      operationId: log_dataset
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      - name: name
        in: query
        description: The new dataset's name.
        required: false
        schema:
          type: string
      - name: since
        in: query
        description: Only the rows that were scored from this time on, or before that one. Each is a time, or an age such as `7d`.
        required: false
        schema:
          type: string
      - name: until
        in: query
        required: false
        schema:
          type: string
      - name: all
        in: query
        description: Takes every row, with or without a label, and not only the latest of each key that has one.
        required: false
        schema:
          type: boolean
      - name: answers
        in: query
        description: Adds the columns `logged_at`, `logged_version`, `logged_label` and `logged_probability`.
        required: false
        schema:
          type: boolean
      - name: Idempotency-Key
        in: header
        description: For 24 hours, the same request with the same key makes nothing new, and is answered with what the first one made.
        required: false
        schema:
          type: string
          maxLength: 255
          minLength: 1
          pattern: ^[ -~]+$
      responses:
        '201':
          description: The dataset
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Dataset'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/models/{name}/versions:
    get:
      tags:
      - models
      summary: List a model's versions, the newest first
      operationId: list_versions
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      - name: limit
        in: query
        description: By default 100.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      - name: after
        in: query
        description: The `next` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Page_ModelSummary'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/models/{ref}:
    get:
      tags:
      - models
      summary: Read a model
      operationId: get_model
      parameters:
      - name: ref
        in: path
        description: '`churn@3`, `churn@latest` or `churn@ALIAS`. A bare `churn` is its `production` alias if there is one, else its newest version.'
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The model
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Model'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    delete:
      tags:
      - models
      summary: Delete a version that no alias names, or a whole model
      operationId: delete_model
      parameters:
      - name: ref
        in: path
        description: '`churn@3`, `churn@latest` or `churn@ALIAS`. A bare `churn` is its `production` alias if there is one, else its newest version.'
        required: true
        schema:
          type: string
      - name: all
        in: query
        description: With a bare name, deletes every version and alias.
        required: false
        schema:
          type: boolean
      responses:
        '204':
          description: It is gone
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/models/{ref}/boundary:
    get:
      tags:
      - viewpoints
      summary: See the decision regions over two features, with some training rows if their dataset still exists
      operationId: boundary
      parameters:
      - name: ref
        in: path
        description: '`churn@3`, `churn@latest` or `churn@ALIAS`. A bare `churn` is its `production` alias if there is one, else its newest version.'
        required: true
        schema:
          type: string
      - name: x
        in: query
        description: A number, a time, or a position such as `pixels[17]`. By default the strongest.
        required: false
        schema:
          type: string
      - name: y
        in: query
        required: false
        schema:
          type: string
      responses:
        '200':
          description: The picture
          content:
            image/svg+xml:
              schema:
                type: string
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/models/{ref}/drift:
    post:
      tags:
      - monitoring
      summary: Compare rows with those that a model was trained on
      description: The body is what `/predict` takes. The rows need no labels.
      operationId: drift
      parameters:
      - name: ref
        in: path
        description: '`churn@3`, `churn@latest` or `churn@ALIAS`. A bare `churn` is its `production` alias if there is one, else its newest version.'
        required: true
        schema:
          type: string
      - name: absent
        in: query
        required: false
        schema:
          type: string
          description: What it means if some rows or parts lack a column that others have.
          enum:
          - error
          - missing
      - name: format
        in: query
        required: false
        schema:
          type: string
          enum:
          - csv
          - tsv
          - json
          - jsonl
          - parquet
          - arrow
          - libsvm
          - npz
          - xlsx
          - arff
          - fasttext
      - name: delimiter
        in: query
        description: One character, or `comma`, `semicolon`, `tab`, `bar`, `space` or `none`.
        required: false
        schema:
          type: string
      - name: header
        in: query
        description: Whether the first row holds the names.
        required: false
        schema:
          type: boolean
      - name: skip_rows
        in: query
        description: How many non-blank rows to skip above the table.
        required: false
        schema:
          type: integer
          minimum: 0
      - name: decimal
        in: query
        required: false
        schema:
          type: string
          enum:
          - .
          - ','
      - name: date_order
        in: query
        required: false
        schema:
          type: string
          description: The order of day, month and year in a date such as 03/04/25.
          enum:
          - dmy
          - mdy
          - ymd
      - name: missing
        in: query
        description: Cells that mean missing, separated by commas.
        required: false
        schema:
          type: string
      - name: encoding
        in: query
        description: A WHATWG label, such as `utf-8`, `windows-1252` or `utf-16le`.
        required: false
        schema:
          type: string
      - name: sheet
        in: query
        description: A sheet's name, or its number counted from 1.
        required: false
        schema:
          type: string
      - name: case_sensitive
        in: query
        description: Keeps levels apart that differ only in case.
        required: false
        schema:
          type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/JsonRows'
          application/octet-stream:
            schema:
              $ref: '#/components/schemas/File'
          multipart/form-data:
            schema:
              $ref: '#/components/schemas/FileForm'
        required: true
      responses:
        '200':
          description: What has moved
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/DriftReport'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/models/{ref}/effects:
    get:
      tags:
      - viewpoints
      summary: Read each column's curve or levels, and each interaction's table
      operationId: effects
      parameters:
      - name: ref
        in: path
        description: '`churn@3`, `churn@latest` or `churn@ALIAS`. A bare `churn` is its `production` alias if there is one, else its newest version.'
        required: true
        schema:
          type: string
      - name: class
        in: query
        description: The class whose score is shown. By default the positive one, or else the first.
        required: false
        schema:
          type: string
      - name: column
        in: query
        description: Only the effects that depend on this input.
        required: false
        schema:
          type: string
      - name: top
        in: query
        description: Only this many, the most important. By default all.
        required: false
        schema:
          type: integer
          minimum: 1
      responses:
        '200':
          description: The effects
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Effects'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/models/{ref}/evaluate:
    post:
      tags:
      - predictions
      summary: Measure a model on labelled rows
      operationId: evaluate
      parameters:
      - name: ref
        in: path
        description: '`churn@3`, `churn@latest` or `churn@ALIAS`. A bare `churn` is its `production` alias if there is one, else its newest version.'
        required: true
        schema:
          type: string
      - name: target
        in: query
        description: The column of labels. By default the model's target.
        required: false
        schema:
          type: string
      - name: weight
        in: query
        description: A column of row weights. By default the model's, if the rows have it.
        required: false
        schema:
          type: string
      - name: by
        in: query
        description: A column whose values each get figures of their own.
        required: false
        schema:
          type: string
      - name: absent
        in: query
        required: false
        schema:
          type: string
          description: What it means if some rows or parts lack a column that others have.
          enum:
          - error
          - missing
      - name: format
        in: query
        required: false
        schema:
          type: string
          enum:
          - csv
          - tsv
          - json
          - jsonl
          - parquet
          - arrow
          - libsvm
          - npz
          - xlsx
          - arff
          - fasttext
      - name: delimiter
        in: query
        description: One character, or `comma`, `semicolon`, `tab`, `bar`, `space` or `none`.
        required: false
        schema:
          type: string
      - name: header
        in: query
        description: Whether the first row holds the names.
        required: false
        schema:
          type: boolean
      - name: skip_rows
        in: query
        description: How many non-blank rows to skip above the table.
        required: false
        schema:
          type: integer
          minimum: 0
      - name: decimal
        in: query
        required: false
        schema:
          type: string
          enum:
          - .
          - ','
      - name: date_order
        in: query
        required: false
        schema:
          type: string
          description: The order of day, month and year in a date such as 03/04/25.
          enum:
          - dmy
          - mdy
          - ymd
      - name: missing
        in: query
        description: Cells that mean missing, separated by commas.
        required: false
        schema:
          type: string
      - name: encoding
        in: query
        description: A WHATWG label, such as `utf-8`, `windows-1252` or `utf-16le`.
        required: false
        schema:
          type: string
      - name: sheet
        in: query
        description: A sheet's name, or its number counted from 1.
        required: false
        schema:
          type: string
      - name: case_sensitive
        in: query
        description: Keeps levels apart that differ only in case.
        required: false
        schema:
          type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/JsonRows'
          application/octet-stream:
            schema:
              $ref: '#/components/schemas/File'
          multipart/form-data:
            schema:
              $ref: '#/components/schemas/FileForm'
        required: true
      responses:
        '200':
          description: The figures
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Evaluated'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/models/{ref}/export:
    get:
      tags:
      - models
      summary: Export a model with its preprocessing, calibration and decision rule
      operationId: export_model
      parameters:
      - name: ref
        in: path
        description: '`churn@3`, `churn@latest` or `churn@ALIAS`. A bare `churn` is its `production` alias if there is one, else its newest version.'
        required: true
        schema:
          type: string
      - name: format
        in: query
        required: false
        schema:
          type: string
          enum:
          - json
          - onnx
          - sql
      - name: dialect
        in: query
        description: For SQL, the database. It is needed only if the model reads a time.
        required: false
        schema:
          type: string
          enum:
          - postgresql
          - sqlite
      - name: table
        in: query
        description: For SQL, the table or view to read. By default `input`.
        required: false
        schema:
          type: string
      - name: keep
        in: query
        description: For SQL, columns to pass through, separated by commas.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: The model
          content:
            application/json:
              schema:
                type: object
            application/octet-stream:
              schema:
                $ref: '#/components/schemas/File'
            application/sql:
              schema:
                type: string
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/models/{ref}/mistakes:
    get:
      tags:
      - monitoring
      summary: List the rows that validation got most wrong
      operationId: mistakes
      parameters:
      - name: ref
        in: path
        description: '`churn@3`, `churn@latest` or `churn@ALIAS`. A bare `churn` is its `production` alias if there is one, else its newest version.'
        required: true
        schema:
          type: string
      - name: limit
        in: query
        description: By default 100.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      - name: after
        in: query
        description: The `next` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Mistakes'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/models/{ref}/monitor:
    get:
      tags:
      - monitoring
      summary: See the drift and the accuracy of the rows that a model has served
      operationId: monitor
      parameters:
      - name: ref
        in: path
        description: '`churn@3`, `churn@latest` or `churn@ALIAS`. A bare `churn` is its `production` alias if there is one, else its newest version.'
        required: true
        schema:
          type: string
      - name: since
        in: query
        description: A time, or an age such as `12h` or `7d`. By default a day before `until`.
        required: false
        schema:
          type: string
      - name: until
        in: query
        description: By default now. Both are widened to whole periods, in UTC.
        required: false
        schema:
          type: string
      - name: period
        in: query
        description: By default hours, for up to three days.
        required: false
        schema:
          type: string
          enum:
          - hour
          - day
      - name: actual
        in: query
        description: With `false`, the log is not read, and there are no actual figures.
        required: false
        schema:
          type: boolean
      responses:
        '200':
          description: The figures, in all, by period and by version
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/MonitorReport'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/models/{ref}/predict:
    post:
      tags:
      - predictions
      summary: Score rows
      description: |-
        The body is JSON rows, any file that `/datasets` takes, or `{"dataset": id}`. `Accept` chooses the reply's format.
        Outside JSON, the version and the warnings come in the headers `Linclass-Model` and `Linclass-Warnings`.
      operationId: predict
      parameters:
      - name: ref
        in: path
        description: '`churn@3`, `churn@latest` or `churn@ALIAS`. A bare `churn` is its `production` alias if there is one, else its newest version.'
        required: true
        schema:
          type: string
      - name: top_k
        in: query
        description: Lists only the most probable classes, in that order.
        required: false
        schema:
          type: integer
          minimum: 1
      - name: scores
        in: query
        description: Adds `scores` and `distance`.
        required: false
        schema:
          type: boolean
      - name: explain
        in: query
        description: Adds this many of the largest `contributions`.
        required: false
        schema:
          type: integer
          minimum: 0
      - name: keep
        in: query
        description: Columns to echo, separated by commas.
        required: false
        schema:
          type: string
      - name: absent
        in: query
        description: Whether an absent key or column is an error (the default) or a missing value.
        required: false
        schema:
          type: string
          description: What it means if some rows or parts lack a column that others have.
          enum:
          - error
          - missing
      - name: monitor
        in: query
        description: With `false`, the rows are left out of `/monitor` and of the log, as those of a test should be.
        required: false
        schema:
          type: boolean
      - name: format
        in: query
        required: false
        schema:
          type: string
          enum:
          - csv
          - tsv
          - json
          - jsonl
          - parquet
          - arrow
          - libsvm
          - npz
          - xlsx
          - arff
          - fasttext
      - name: delimiter
        in: query
        description: One character, or `comma`, `semicolon`, `tab`, `bar`, `space` or `none`.
        required: false
        schema:
          type: string
      - name: header
        in: query
        description: Whether the first row holds the names.
        required: false
        schema:
          type: boolean
      - name: skip_rows
        in: query
        description: How many non-blank rows to skip above the table.
        required: false
        schema:
          type: integer
          minimum: 0
      - name: decimal
        in: query
        required: false
        schema:
          type: string
          enum:
          - .
          - ','
      - name: date_order
        in: query
        required: false
        schema:
          type: string
          description: The order of day, month and year in a date such as 03/04/25.
          enum:
          - dmy
          - mdy
          - ymd
      - name: missing
        in: query
        description: Cells that mean missing, separated by commas.
        required: false
        schema:
          type: string
      - name: encoding
        in: query
        description: A WHATWG label, such as `utf-8`, `windows-1252` or `utf-16le`.
        required: false
        schema:
          type: string
      - name: sheet
        in: query
        description: A sheet's name, or its number counted from 1.
        required: false
        schema:
          type: string
      - name: case_sensitive
        in: query
        description: Keeps levels apart that differ only in case.
        required: false
        schema:
          type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/JsonRows'
          application/octet-stream:
            schema:
              $ref: '#/components/schemas/File'
          multipart/form-data:
            schema:
              $ref: '#/components/schemas/FileForm'
        required: true
      responses:
        '200':
          description: One prediction a row, in their order
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Predictions'
            application/x-ndjson:
              schema:
                type: string
            text/csv:
              schema:
                type: string
            application/vnd.apache.arrow.stream:
              schema:
                $ref: '#/components/schemas/File'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/models/{ref}/templates:
    get:
      tags:
      - viewpoints
      summary: Read each class's strongest features, or see them as pictures
      operationId: templates
      parameters:
      - name: ref
        in: path
        description: '`churn@3`, `churn@latest` or `churn@ALIAS`. A bare `churn` is its `production` alias if there is one, else its newest version.'
        required: true
        schema:
          type: string
      - name: format
        in: query
        description: '`Accept: image/png` does the same as `png`.'
        required: false
        schema:
          type: string
          enum:
          - json
          - png
      - name: class
        in: query
        description: Only this class.
        required: false
        schema:
          type: string
      - name: top
        in: query
        description: Features on each side. By default 10.
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
      responses:
        '200':
          description: The templates
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Templates'
            image/png:
              schema:
                $ref: '#/components/schemas/File'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /api/v1/models/{ref}/weights:
    get:
      tags:
      - viewpoints
      summary: Read the weights, in the units of the raw columns
      operationId: weights
      parameters:
      - name: ref
        in: path
        description: '`churn@3`, `churn@latest` or `churn@ALIAS`. A bare `churn` is its `production` alias if there is one, else its newest version.'
        required: true
        schema:
          type: string
      - name: bias_trick
        in: query
        description: Appends the bias to each row, as the weight of a constant 1.
        required: false
        schema:
          type: boolean
      - name: skip_unused
        in: query
        description: Leaves out the positions of a sparse column that the model keeps no weight for, which are all zero.
        required: false
        schema:
          type: boolean
      responses:
        '200':
          description: The weights
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Weights'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /health/live:
    get:
      tags:
      - health
      summary: Answers while the process runs
      operationId: live
      responses:
        '200':
          description: It is alive
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Live'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /health/ready:
    get:
      tags:
      - health
      summary: Answers while the database and the stored files can be reached, and the service is not stopping
      operationId: ready
      responses:
        '200':
          description: It is ready
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Ready'
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /metrics:
    get:
      tags:
      - health
      summary: Read the metrics, for Prometheus
      operationId: metrics
      responses:
        '200':
          description: The metrics
          content:
            application/openmetrics-text:
              schema:
                type: string
        default:
          description: What went wrong, and what to change
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v2:
    get:
      tags:
      - inference protocol
      summary: Describe the server
      operationId: server_metadata
      responses:
        '200':
          description: The server
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ServerMetadata'
        default:
          description: What went wrong, and what to change
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
  /v2/health/live:
    get:
      tags:
      - inference protocol
      summary: The same as `/health/live`
      operationId: server_live
      responses:
        '200':
          description: It is alive
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Live'
        default:
          description: What went wrong, and what to change
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
  /v2/health/ready:
    get:
      tags:
      - inference protocol
      summary: The same as `/health/ready`
      operationId: server_ready
      responses:
        '200':
          description: It is ready
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Ready'
        '503':
          description: It is not
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
        default:
          description: What went wrong, and what to change
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
  /v2/models/{name}:
    get:
      tags:
      - inference protocol
      summary: Describe a model's tensors
      operationId: model_metadata
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The answer
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelMetadata'
            application/octet-stream:
              schema:
                $ref: '#/components/schemas/File'
        default:
          description: What went wrong, and what to change
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
  /v2/models/{name}/infer:
    post:
      tags:
      - inference protocol
      summary: Score one tensor a column, or one matrix
      operationId: infer
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Inference'
        required: true
      responses:
        '200':
          description: The answer
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceReply'
            application/octet-stream:
              schema:
                $ref: '#/components/schemas/File'
        default:
          description: What went wrong, and what to change
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
  /v2/models/{name}/ready:
    get:
      tags:
      - inference protocol
      summary: Load a model, and say that it is ready
      operationId: model_ready
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The answer
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelReady'
            application/octet-stream:
              schema:
                $ref: '#/components/schemas/File'
        default:
          description: What went wrong, and what to change
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
  /v2/models/{name}/versions/{version}:
    get:
      tags:
      - inference protocol
      summary: Describe a model's tensors
      operationId: version_metadata
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      - name: version
        in: path
        description: A number or an alias
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The answer
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelMetadata'
            application/octet-stream:
              schema:
                $ref: '#/components/schemas/File'
        default:
          description: What went wrong, and what to change
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
  /v2/models/{name}/versions/{version}/infer:
    post:
      tags:
      - inference protocol
      summary: Score one tensor a column, or one matrix
      operationId: infer_version
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      - name: version
        in: path
        description: A number or an alias
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Inference'
        required: true
      responses:
        '200':
          description: The answer
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceReply'
            application/octet-stream:
              schema:
                $ref: '#/components/schemas/File'
        default:
          description: What went wrong, and what to change
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
  /v2/models/{name}/versions/{version}/ready:
    get:
      tags:
      - inference protocol
      summary: Load a model, and say that it is ready
      operationId: version_ready
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      - name: version
        in: path
        description: A number or an alias
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The answer
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelReady'
            application/octet-stream:
              schema:
                $ref: '#/components/schemas/File'
        default:
          description: What went wrong, and what to change
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
components:
  schemas:
    Abstention:
      type: object
      required:
      - coverage
      properties:
        coverage:
          type: number
          format: double
          description: The share of rows that get a label.
        precision:
          type:
          - number
          - 'null'
          format: double
          description: The share of those labels that are right.
    Alias:
      type: object
      required:
      - name
      - alias
      - version
      properties:
        name:
          type: string
        alias:
          type: string
        version:
          type: integer
          format: int32
          minimum: 0
    AliasTarget:
      type: object
      required:
      - version
      properties:
        version:
          type: integer
          format: int32
          minimum: 0
      additionalProperties: false
    Auto:
      type: string
      enum:
      - auto
    Averages:
      type: object
      description: A figure with nothing to divide by is 0.
      required:
      - precision
      - recall
      - f1
      properties:
        precision:
          type: number
          format: double
        recall:
          type: number
          format: double
        f1:
          type: number
          format: double
    Balanced:
      type: string
      enum:
      - balanced
    Bins:
      oneOf:
      - $ref: '#/components/schemas/Auto'
      - type: integer
        minimum: 0
    CalibrationBin:
      type: object
      required:
      - predicted
      - observed
      - support
      properties:
        predicted:
          type: number
          format: double
        observed:
          type: number
          format: double
        support:
          type: number
          format: double
    Card:
      type: object
      required:
      - classes
      - inputs
      - rows
      - features
      - spec
      - fit
      - metrics
      - search
      - probabilities
      - calibrated
      - importance
      - warnings
      properties:
        classes:
          type: array
          items: {}
          description: The labels, sorted.
        inputs:
          type: array
          items:
            $ref: '#/components/schemas/Input'
          description: The columns that a prediction needs.
        rows:
          type: integer
          description: The rows that it was fitted on.
          minimum: 0
        features:
          type: integer
          description: The features that the inputs became.
          minimum: 0
        spec:
          $ref: '#/components/schemas/Spec'
          description: The job's spec with every choice filled in.
        fit:
          $ref: '#/components/schemas/Fit'
        metrics:
          $ref: '#/components/schemas/ModelMetrics'
        search:
          type: array
          items:
            $ref: '#/components/schemas/Trial'
          description: Every setting that was validated, in the order tried.
        probabilities:
          type: boolean
          description: Whether predictions have probabilities.
        calibrated:
          type: boolean
          description: Whether they were calibrated on validation rows.
        decision:
          oneOf:
          - $ref: '#/components/schemas/DecisionReport'
          - type: 'null'
        importance:
          type: array
          items:
            $ref: '#/components/schemas/Importance'
          description: The most important column comes first.
        coefficients:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/Coefficient'
          description: They are there only for a small logistic or softmax fit with no penalty and no class weights.
        warnings:
          type: array
          items:
            $ref: '#/components/schemas/Warning'
    CharNgrams:
      oneOf:
      - $ref: '#/components/schemas/Auto'
      - type: boolean
      - type: array
        items:
          type: string
    ClassMetrics:
      allOf:
      - $ref: '#/components/schemas/Averages'
      - type: object
        required:
        - label
        - support
        properties:
          label: {}
          support:
            type: number
            format: double
            description: The weight of its rows.
          roc_auc:
            type:
            - number
            - 'null'
            format: double
          average_precision:
            type:
            - number
            - 'null'
            format: double
    ClassWeight:
      oneOf:
      - $ref: '#/components/schemas/Balanced'
      - type: object
        additionalProperties:
          type: number
          format: double
        propertyNames:
          type: string
    ClockUnits:
      type: string
      description: What the two parts of a cell such as `12:30` count.
      enum:
      - hours_minutes
      - minutes_seconds
    Code:
      type: string
      description: What kind of thing went wrong. Programs match on this, so codes never change.
      enum:
      - malformed_request
      - invalid_query
      - unauthorized
      - forbidden
      - not_found
      - method_not_allowed
      - request_timeout
      - conflict
      - limit_exceeded
      - unsupported_encoding
      - overloaded
      - idempotency_key_reused
      - invalid_file
      - ambiguous_file
      - invalid_spec
      - unknown_column
      - invalid_target
      - invalid_column
      - invalid_row
      - unsupported
      - diverged
      - not_enough_memory
      - timed_out
      - cancelled
      - too_many_attempts
      - storage_full
      - unknown_format_version
      - damaged_data
      - unavailable
      - internal
    Coefficient:
      type: object
      description: With more than two classes, each is measured against the first class.
      required:
      - class
      - feature
      - estimate
      - standard_error
      - z
      - p_value
      - confidence_interval
      properties:
        class: {}
        feature:
          type: string
          description: A feature, or `(bias)`.
        estimate:
          type: number
          format: double
        standard_error:
          type: number
          format: double
        z:
          type: number
          format: double
        p_value:
          type: number
          format: double
        confidence_interval:
          type: array
          items:
            type: number
            format: double
          description: The 95% interval.
        odds_ratio:
          type:
          - number
          - 'null'
          format: double
          description: Null if it overflows.
    Column:
      type: object
      required:
      - name
      - type
      - missing
      - reading
      properties:
        name:
          type: string
        type:
          $ref: '#/components/schemas/ColumnType'
        missing:
          type: integer
          description: Empty cells, and in a column of numbers or dates also the cells that are neither.
          minimum: 0
        min:
          description: A number, or for dates a time in RFC 3339.
        max: {}
        mean:
          type:
          - number
          - 'null'
          format: double
        std:
          type:
          - number
          - 'null'
          format: double
        distinct:
          type:
          - integer
          - 'null'
          description: The number of levels. Left out when there are tens of thousands.
          minimum: 0
        top:
          type: array
          items:
            $ref: '#/components/schemas/LevelCount'
          description: The commonest levels.
        width:
          type:
          - integer
          - 'null'
          description: The positions in a vector or sparse column.
          minimum: 0
        quoted:
          type: boolean
          description: Set when a typed format held these numbers or booleans as strings. As labels they stay strings.
        list:
          type: boolean
          description: Set when a typed format held these cells as lists of strings, which were joined with commas.
        logged:
          oneOf:
          - $ref: '#/components/schemas/Logged'
            description: Set in a dataset that is made from a log of predictions, alone or in a combination.
          - type: 'null'
        reading:
          $ref: '#/components/schemas/Reading'
    ColumnDrift:
      allOf:
      - $ref: '#/components/schemas/Shift'
        description: This is of the column's measure that has shifted most.
      - type: object
        required:
        - name
        - effect
        - missing
        properties:
          name:
            type: string
          effect:
            type: number
            format: double
            description: How far this column has moved the mean score. An interaction's part is shared equally among its columns.
          class:
            oneOf:
            - $ref: '#/components/schemas/Value'
              description: With a score for each class, the class whose score it moved most.
            - type: 'null'
          missing:
            $ref: '#/components/schemas/Shares'
            description: The share of rows with no value.
          unseen:
            oneOf:
            - $ref: '#/components/schemas/Shares'
              description: The share of rows with an unseen level, or of a text's words that are unseen.
            - type: 'null'
    ColumnType:
      type: string
      enum:
      - number
      - boolean
      - category
      - text
      - datetime
      - vector
      - sparse
    CombineRequest:
      type: object
      required:
      - parts
      properties:
        parts:
          type: array
          items:
            type: string
          description: The ids of the datasets, in order.
          minItems: 1
        key:
          oneOf:
          - oneOf:
            - type: string
            - type: array
              items:
                type: string
          - type: 'null'
          description: A column, or several. Of the rows that are the same in those, only the last is kept.
        name:
          type:
          - string
          - 'null'
        absent:
          oneOf:
          - type: string
            description: What it means if some rows or parts lack a column that others have.
            enum:
            - error
            - missing
          - type: 'null'
          description: Whether a column that only some parts have is an error (the default), or is missing in the others.
      additionalProperties: false
    Comparing:
      type: object
      required:
      - models
      - dataset
      properties:
        models:
          type: array
          items:
            type: string
          description: From 2 to 20 references. The others are measured against the first.
        dataset:
          type: string
        target:
          type:
          - string
          - 'null'
          description: By default the first model's target and weight.
        weight:
          type:
          - string
          - 'null'
      additionalProperties: false
    Comparison:
      type: object
      required:
      - models
      properties:
        models:
          type: array
          items:
            $ref: '#/components/schemas/Evaluated'
    Contribution:
      type: object
      required:
      - column
      - feature
      - contribution
      properties:
        column:
          type: string
        feature:
          type: string
          description: The column itself for a number; otherwise the level, word or position, or an interaction's cell.
        interaction:
          type:
          - array
          - 'null'
          items:
            type: string
          description: For an interaction, its columns.
        contribution:
          type: number
          format: double
    Costs:
      oneOf:
      - type: object
        required:
        - false_positive
        - false_negative
        properties:
          false_positive:
            type: number
            format: double
          false_negative:
            type: number
            format: double
      - type: object
        additionalProperties:
          type: object
          additionalProperties:
            type: number
            format: double
          propertyNames:
            type: string
        propertyNames:
          type: string
      description: '`{"false_positive": 1, "false_negative": 5}`, or `{actual: {predicted: cost}}`, where an error that is left out costs 1.'
    Curves:
      type: object
      description: With more than two classes, the first two are means over the classes at the same recalls.
      required:
      - roc
      - precision_recall
      - calibration
      properties:
        roc:
          $ref: '#/components/schemas/Roc'
        precision_recall:
          $ref: '#/components/schemas/PrecisionRecall'
        calibration:
          type: array
          items:
            $ref: '#/components/schemas/CalibrationBin'
          description: Of the positive class's probability, or with more than two classes of the predicted one's.
    Dataset:
      allOf:
      - $ref: '#/components/schemas/Description'
      - $ref: '#/components/schemas/DatasetOrigin'
      - type: object
        required:
        - id
        - created_at
        - bytes
        properties:
          id:
            type: string
          name:
            type:
            - string
            - 'null'
          created_at:
            type: string
          bytes:
            type: integer
            format: int64
            description: As stored. A combined dataset does not count its parts'.
    DatasetOrigin:
      type: object
      description: How a combined dataset was made. Any other has neither field.
      properties:
        parts:
          type: array
          items:
            type: string
          description: The uploaded or imported datasets that hold its rows, which cannot be deleted before it is.
        key:
          type: array
          items:
            type: string
          description: The columns by which later rows replaced earlier ones.
    DatasetSummary:
      type: object
      required:
      - id
      - created_at
      - bytes
      - rows
      - column_count
      properties:
        id:
          type: string
        name:
          type:
          - string
          - 'null'
        created_at:
          type: string
        bytes:
          type: integer
          format: int64
        rows:
          type: integer
          format: int64
        column_count:
          type: integer
          format: int64
    Datatype:
      type: string
      enum:
      - BOOL
      - UINT8
      - UINT16
      - UINT32
      - UINT64
      - INT8
      - INT16
      - INT32
      - INT64
      - FP16
      - FP32
      - FP64
      - BYTES
    DateOrder:
      type: string
      description: The order of day, month and year in a date such as 03/04/25.
      enum:
      - dmy
      - mdy
      - ymd
    Decimal:
      type: string
      enum:
      - .
      - ','
    Decision:
      type: object
      description: 'How probabilities become a label: at most one rule, and `abstain` with or without it.'
      properties:
        threshold:
          type:
          - number
          - 'null'
          format: double
          description: The positive class wins from this probability up.
        maximize:
          oneOf:
          - $ref: '#/components/schemas/Goal'
          - type: 'null'
        min_precision:
          type:
          - number
          - 'null'
          format: double
          description: The most recall that keeps this precision.
        min_recall:
          type:
          - number
          - 'null'
          format: double
          description: The most precision that keeps this recall.
        costs:
          oneOf:
          - $ref: '#/components/schemas/Costs'
          - type: 'null'
        abstain:
          type:
          - number
          - 'null'
          format: double
          description: The share of answers that must be right. Rows too unsure for that get a null label.
      additionalProperties: false
    DecisionReport:
      type: object
      required:
      - met
      properties:
        threshold:
          type:
          - number
          - 'null'
          format: double
          description: The positive class wins from this probability up.
        min_confidence:
          type:
          - number
          - 'null'
          format: double
          description: The label is null when its probability is below this.
        abstention:
          oneOf:
          - $ref: '#/components/schemas/Abstention'
            description: What abstaining did on the validation rows.
          - type: 'null'
        met:
          type: boolean
          description: False if a floor could not be met on the validation rows.
    Description:
      type: object
      required:
      - rows
      - columns
      - dialect
      - warnings
      properties:
        rows:
          type: integer
          minimum: 0
        columns:
          type: array
          items:
            $ref: '#/components/schemas/Column'
        dialect:
          $ref: '#/components/schemas/Dialect'
        warnings:
          type: array
          items:
            $ref: '#/components/schemas/Warning'
    Dialect:
      type: object
      description: How a file was read.
      required:
      - format
      properties:
        format:
          $ref: '#/components/schemas/FileFormat'
        compression:
          type:
          - string
          - 'null'
          description: '`gzip`, `zstd` or `zip`.'
        encoding:
          type:
          - string
          - 'null'
        delimiter:
          type:
          - string
          - 'null'
        header:
          type:
          - boolean
          - 'null'
        skip_rows:
          type:
          - integer
          - 'null'
          description: Non-blank rows above the table.
          minimum: 0
        sheet:
          type:
          - string
          - 'null'
        decimal:
          oneOf:
          - $ref: '#/components/schemas/Decimal'
          - type: 'null'
        date_order:
          oneOf:
          - $ref: '#/components/schemas/DateOrder'
          - type: 'null'
    Difference:
      type: object
      description: A model's figures minus the reference's, with a 95% interval that allows for both being judged on the same rows.
      required:
      - value
      - low
      - high
      properties:
        value:
          $ref: '#/components/schemas/Headline'
        low:
          $ref: '#/components/schemas/Headline'
        high:
          $ref: '#/components/schemas/Headline'
    Drift:
      type: object
      required:
      - rows
      - columns
      properties:
        rows:
          type: integer
          format: int64
          minimum: 0
        drifted:
          type:
          - boolean
          - 'null'
          description: Whether any column, the scores or the labels have drifted. Null if the model has no profile.
        effect:
          type:
          - number
          - 'null'
          format: double
          description: How far the mean score has moved since training. With two classes it is the sum of the columns' effects.
        class:
          oneOf:
          - $ref: '#/components/schemas/Value'
            description: With a score for each class, the class whose score moved most.
          - type: 'null'
        expected:
          oneOf:
          - $ref: '#/components/schemas/Expected'
            description: Null if the model has no probabilities, or there are no rows.
          - type: 'null'
        columns:
          type: array
          items:
            $ref: '#/components/schemas/ColumnDrift'
          description: The column with the largest effect comes first.
        scores:
          oneOf:
          - $ref: '#/components/schemas/Shift'
            description: These two are compared with validation's.
          - type: 'null'
        labels:
          oneOf:
          - $ref: '#/components/schemas/Shift'
          - type: 'null'
    DriftBin:
      allOf:
      - $ref: '#/components/schemas/Shares'
      - type: object
        properties:
          name:
            type:
            - string
            - 'null'
            description: A level or a class, or one of `(other)`, `(unseen)`, `(present)` and `(missing)`. A range has none.
          low:
            type:
            - number
            - 'null'
            format: double
            description: A range runs from `low` up to, but not including, `high`. The outermost ones lack an end.
          high:
            type:
            - number
            - 'null'
            format: double
    DriftMeasure:
      type: string
      description: What is counted in bins.
      enum:
      - value
      - level
      - presence
      - words
      - unseen_words
      - norm
      - projection
      - score
      - label
    DriftReport:
      allOf:
      - $ref: '#/components/schemas/Drift'
      - type: object
        required:
        - model
        - warnings
        properties:
          model:
            type: string
          warnings:
            type: array
            items:
              $ref: '#/components/schemas/Warning'
    Effect:
      allOf:
      - $ref: '#/components/schemas/EffectShape'
      - type: object
        required:
        - name
        - columns
        - importance
        properties:
          name:
            type: string
            description: Such as `tenure`, `seen:hour`, `shipped − ordered` or `tenure × plan`.
          columns:
            type: array
            items:
              type: string
          importance:
            type: number
            format: double
            description: The standard deviation of its part of the score, as a share of that of all effects.
    EffectAxis:
      type: object
      required:
      - column
      - values
      properties:
        column:
          type: string
        values:
          type: array
          items:
            oneOf:
            - $ref: '#/components/schemas/EffectAxisValue'
            - type: 'null'
          description: Null stands for a missing value.
    EffectAxisValue:
      oneOf:
      - type: string
      - type: object
        description: The numbers from `from` up to, but not including, `below`. A null end is open.
        properties:
          from:
            type:
            - number
            - 'null'
            format: double
          below:
            type:
            - number
            - 'null'
            format: double
    EffectCell:
      allOf:
      - $ref: '#/components/schemas/EffectOutcome'
      - type: object
        required:
        - at
        properties:
          at:
            type: array
            items:
              type: integer
              minimum: 0
            description: Its index among the values of each axis.
    EffectLevel:
      allOf:
      - $ref: '#/components/schemas/EffectOutcome'
      - type: object
        required:
        - level
        properties:
          level:
            type: string
    EffectOutcome:
      type: object
      required:
      - effect
      properties:
        effect:
          type: number
          format: double
          description: What is added to the score.
        probability:
          type:
          - number
          - 'null'
          format: double
          description: The class's probability for a row that is otherwise typical.
        rows:
          type:
          - integer
          - 'null'
          format: int64
          description: The training rows here; for a point, from it up to the next. It is null for a model from before version 0.4.
          minimum: 0
    EffectPoint:
      allOf:
      - $ref: '#/components/schemas/EffectOutcome'
      - type: object
        required:
        - value
        properties:
          value:
            type: number
            format: double
            description: For a time, the seconds since 1970.
          time:
            type:
            - string
            - 'null'
    EffectShape:
      oneOf:
      - type: object
        description: A number, a time, or the span between two times in seconds. The effect is straight between the points.
        required:
        - points
        - slope_outside
        - missing
        - type
        properties:
          points:
            type: array
            items:
              $ref: '#/components/schemas/EffectPoint'
          slope_outside:
            type: number
            format: double
            description: Its change for one unit beyond the first and the last point. It is 0 if the model clips.
          sentinels:
            type: array
            items:
              type: number
              format: double
            description: Values that count as missing, such as −999.
          missing:
            $ref: '#/components/schemas/EffectOutcome'
          type:
            type: string
            enum:
            - curve
      - type: object
        description: A category, or the month, weekday or hour of a time.
        required:
        - levels
        - missing
        - other
        - type
        properties:
          levels:
            type: array
            items:
              $ref: '#/components/schemas/EffectLevel'
          missing:
            $ref: '#/components/schemas/EffectOutcome'
          other:
            $ref: '#/components/schemas/EffectOutcome'
            description: For a level that is not listed.
          type:
            type: string
            enum:
            - levels
      - type: object
        description: An interaction. A cell's `probability` also counts what its columns do on their own there.
        required:
        - axes
        - cells
        - other
        - type
        properties:
          axes:
            type: array
            items:
              $ref: '#/components/schemas/EffectAxis'
          cells:
            type: array
            items:
              $ref: '#/components/schemas/EffectCell'
          other:
            $ref: '#/components/schemas/EffectOutcome'
            description: For a row that is in no listed cell.
          type:
            type: string
            enum:
            - table
      - type: object
        description: A text, a vector or a sparse column. Its effect is what its features' weights add up to, less `mean`.
        required:
        - mean
        - type
        properties:
          mean:
            type: number
            format: double
          type:
            type: string
            enum:
            - weights
    Effects:
      type: object
      description: '`base`, and one `effect` from each item, add up to a row''s score.'
      required:
      - class
      - base
      - rows
      - items
      properties:
        class:
          description: The class whose score this is. Under the default loss with two classes, a score is its log-odds.
        base:
          type: number
          format: double
          description: The score of a typical row, which is the mean score of the training rows.
        probability:
          type:
          - number
          - 'null'
          format: double
          description: The class's probability for that row. It is null if the model has no probabilities.
        rows:
          type: integer
          description: The rows that the model was fitted on.
          minimum: 0
        items:
          type: array
          items:
            $ref: '#/components/schemas/Effect'
          description: The most important comes first.
    Evaluated:
      type: object
      required:
      - model
      - metrics
      - warnings
      properties:
        model:
          type: string
        metrics:
          $ref: '#/components/schemas/Metrics'
        segments:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/Segment'
          description: With `by`, the figures for each value of that column.
        difference:
          oneOf:
          - $ref: '#/components/schemas/Difference'
            description: In a comparison, from the first model.
          - type: 'null'
        warnings:
          type: array
          items:
            $ref: '#/components/schemas/Warning'
    Expected:
      type: object
      description: What the model's own probabilities predict. They cannot show a change in what the inputs mean.
      required:
      - accuracy
      - balanced_accuracy
      - log_loss
      - brier
      - f1
      - precision
      - recall
      - coverage
      properties:
        accuracy:
          type: number
          format: double
        balanced_accuracy:
          type: number
          format: double
        log_loss:
          type: number
          format: double
        brier:
          type: number
          format: double
        f1:
          type: number
          format: double
          description: These three are of the positive class when there are two, and otherwise means over the classes.
        precision:
          type: number
          format: double
        recall:
          type: number
          format: double
        coverage:
          type: number
          format: double
          description: The share of rows that got a label. The other figures count the best guess where the model abstained.
    Explanation:
      type: object
      description: '`base`, the contributions and `remainder` add up to `score`.'
      required:
      - score
      - base
      - contributions
      - remainder
      properties:
        score:
          type: number
          format: double
          description: The positive class's if the model has one output, and otherwise the predicted class's.
        base:
          type: number
          format: double
          description: The score of a row whose numbers are at their means and that has nothing else.
        contributions:
          type: array
          items:
            $ref: '#/components/schemas/Contribution'
          description: The largest in size first.
        remainder:
          type: number
          format: double
          description: The sum of those that are not listed.
    FeedbackReceipt:
      allOf:
      - $ref: '#/components/schemas/Matches'
      - type: object
        required:
        - rows
        - warnings
        properties:
          rows:
            type: integer
            description: The labels that were stored.
            minimum: 0
          warnings:
            type: array
            items:
              $ref: '#/components/schemas/Warning'
    File:
      type: string
      format: binary
      description: A file in any supported format.
    FileForm:
      type: object
      required:
      - data
      properties:
        data:
          $ref: '#/components/schemas/File'
    FileFormat:
      type: string
      enum:
      - csv
      - tsv
      - json
      - jsonl
      - parquet
      - arrow
      - libsvm
      - npz
      - xlsx
      - arff
      - fasttext
    FilesForm:
      type: object
      required:
      - data
      properties:
        data:
          type: array
          items:
            $ref: '#/components/schemas/File'
          description: One file, or the parts of a table.
          minItems: 1
    Fit:
      type: object
      required:
      - converged
      - stop
      - method
      - iterations
      - cost
      - gap
      - gap_kind
      - history
      properties:
        converged:
          type: boolean
          description: Whether the cost is within `tolerance` of its minimum.
        stop:
          $ref: '#/components/schemas/Stop'
        method:
          $ref: '#/components/schemas/Method'
          description: The algorithm that ran.
        iterations:
          type: integer
          minimum: 0
        cost:
          type: number
          format: double
        gap:
          type: number
          format: double
          description: How far the cost may be above its minimum, as a share of the cost. 1 means that nothing is known.
        gap_kind:
          $ref: '#/components/schemas/GapKind'
        history:
          type: array
          items:
            type: number
            format: double
          description: The cost after each iteration.
    GapKind:
      type: string
      enum:
      - duality
      - estimate
    Goal:
      type: string
      enum:
      - f1
      - accuracy
      - balanced_accuracy
    Headline:
      type: object
      description: A figure is null where it is undefined, as log loss is without probabilities.
      properties:
        accuracy:
          type:
          - number
          - 'null'
          format: double
        balanced_accuracy:
          type:
          - number
          - 'null'
          format: double
        log_loss:
          type:
          - number
          - 'null'
          format: double
        brier:
          type:
          - number
          - 'null'
          format: double
        roc_auc:
          type:
          - number
          - 'null'
          format: double
          description: With more than two classes, this and the next are means over the classes, each against the rest.
        average_precision:
          type:
          - number
          - 'null'
          format: double
        f1:
          type:
          - number
          - 'null'
          format: double
    Histogram:
      type: object
      description: Counts of rows in bins of equal width. Times are seconds since 1970, and texts count by their characters.
      required:
      - column
      - from
      - to
      - counts
      properties:
        column:
          type: string
        from:
          type: number
          format: double
        to:
          type: number
          format: double
        counts:
          type: array
          items:
            type: integer
            minimum: 0
    Import:
      type: object
      required:
      - id
      - url
      - status
      - progress
      - created_at
      properties:
        id:
          type: string
        url:
          type: string
        status:
          $ref: '#/components/schemas/Status'
        progress:
          $ref: '#/components/schemas/ImportProgress'
        dataset:
          type:
          - string
          - 'null'
          description: The dataset that it made.
        error:
          oneOf:
          - $ref: '#/components/schemas/Problem'
          - type: 'null'
        created_at:
          type: string
        finished_at:
          type:
          - string
          - 'null'
    ImportProgress:
      type: object
      description: The files are all downloaded, and then their rows are read.
      required:
      - files
      - files_downloaded
      - bytes
      - bytes_downloaded
      - rows_read
      properties:
        files:
          type: integer
          minimum: 0
        files_downloaded:
          type: integer
          minimum: 0
        bytes:
          type: integer
          format: int64
          minimum: 0
        bytes_downloaded:
          type: integer
          format: int64
          minimum: 0
        rows_read:
          type: integer
          minimum: 0
    ImportRequest:
      type: object
      required:
      - url
      properties:
        url:
          type: string
          description: A folder such as `s3://bucket/exports/orders/`, or one file.
        name:
          type:
          - string
          - 'null'
          description: By default the URL.
        absent:
          oneOf:
          - type: string
            description: What it means if some rows or parts lack a column that others have.
            enum:
            - error
            - missing
          - type: 'null'
          description: Whether a column that only some files have is an error (the default), or is missing in the others.
      additionalProperties: false
    Importance:
      type: object
      required:
      - column
      - importance
      properties:
        column:
          type: string
        importance:
          type: number
          format: double
          description: The standard deviation of the column's part of the score, as a share of that of all columns.
    Inference:
      type: object
      required:
      - inputs
      properties:
        id:
          type:
          - string
          - 'null'
        parameters:
          type:
          - object
          - 'null'
        inputs:
          type: array
          items:
            $ref: '#/components/schemas/Tensor'
        outputs:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/WantedOutput'
          description: By default all.
    InferenceError:
      type: object
      description: The protocol's own form of an error.
      required:
      - error
      properties:
        error:
          type: string
    InferenceReply:
      type: object
      required:
      - model_name
      - model_version
      - id
      - parameters
      - outputs
      properties:
        model_name:
          type: string
        model_version:
          type: string
        id:
          type: string
        parameters:
          type: object
          description: Any warnings, as one string under `warnings`.
        outputs:
          type: array
          items:
            $ref: '#/components/schemas/Tensor'
    Input:
      type: object
      required:
      - name
      - type
      properties:
        name:
          type: string
        type:
          $ref: '#/components/schemas/ColumnType'
        levels:
          type:
          - array
          - 'null'
          items:
            type: string
          description: The levels of a category that has at most 100.
        width:
          type:
          - integer
          - 'null'
          description: The number of positions in a vector or sparse column.
          minimum: 0
        imputed:
          type:
          - number
          - 'null'
          format: double
          description: The mean, which stands in for a missing number or time.
        range:
          oneOf:
          - $ref: '#/components/schemas/Interval'
            description: 'Where training''s values lay, isolated outliers apart: numbers, seconds since 1970, or the L2 norms of vectors.'
          - type: 'null'
    Interactions:
      oneOf:
      - $ref: '#/components/schemas/Auto'
      - type: integer
        minimum: 0
    Interval:
      type: object
      description: The numbers from `low` to `high`, both included.
      required:
      - low
      - high
      properties:
        low:
          type: number
          format: double
        high:
          type: number
          format: double
    Job:
      type: object
      required:
      - id
      - status
      - dataset
      - progress
      - spec
      - attempts
      - memory_bytes
      - spillable_bytes
      - created_at
      properties:
        id:
          type: string
        status:
          $ref: '#/components/schemas/Status'
        dataset:
          type: string
        model:
          type:
          - string
          - 'null'
          description: The version that it made, such as `churn@1`.
        error:
          oneOf:
          - $ref: '#/components/schemas/Problem'
          - type: 'null'
        progress:
          $ref: '#/components/schemas/Progress'
        spec:
          $ref: '#/components/schemas/Spec'
          description: As it was posted.
        attempts:
          type: integer
          format: int64
          description: How many times it has been started.
        memory_bytes:
          type: integer
          format: int64
          description: The most memory that it has needed so far, besides its mapped dataset and its encoded features.
          minimum: 0
        spillable_bytes:
          type: integer
          format: int64
          description: 'The most that its encoded features have taken so far: in memory if there is room, and otherwise on disk.'
          minimum: 0
        created_at:
          type: string
        started_at:
          type:
          - string
          - 'null'
        finished_at:
          type:
          - string
          - 'null'
    JobEvent:
      type: object
      required:
      - event
      - data
      properties:
        event:
          type: string
          description: '`progress`, or `done` for the last.'
        data:
          type: string
          description: The job, as JSON.
    JobForm:
      type: object
      required:
      - data
      - spec
      properties:
        data:
          $ref: '#/components/schemas/File'
        spec:
          $ref: '#/components/schemas/Spec'
    JsonRows:
      oneOf:
      - type: object
        required:
        - rows
        properties:
          rows:
            type: array
            items:
              $ref: '#/components/schemas/Record'
      - type: object
        required:
        - dataset
        properties:
          dataset:
            type: string
    LevelCount:
      type: object
      required:
      - value
      - count
      properties:
        value:
          type: string
        count:
          type: integer
          minimum: 0
    Live:
      type: object
      required:
      - live
      properties:
        live:
          type: boolean
    LogSettings:
      type: object
      required:
      - key
      properties:
        key:
          type: string
          description: The column that identifies a row. Send it with each row to score, and later with its label.
        days:
          type: number
          format: double
          description: How long rows and labels are kept. By default 30.
        keep:
          type: array
          items:
            type: string
          description: Other columns to log, besides the key and the model's inputs.
      additionalProperties: false
    LogStatus:
      allOf:
      - $ref: '#/components/schemas/Matches'
        description: These count the keys that have a label.
      - type: object
        required:
        - model
        - key
        - days
        - keep
        - created_at
        - rows
        - dropped
        - bytes
        properties:
          model:
            type: string
          key:
            type: string
          days:
            type: number
            format: double
          keep:
            type: array
            items:
              type: string
          created_at:
            type: string
          rows:
            type: integer
            format: int64
            description: The rows that are stored, and when the oldest of them was scored.
          oldest:
            type:
            - string
            - 'null'
          dropped:
            type: integer
            format: int64
            description: The rows that were scored while the store was too slow to take them.
          bytes:
            type: integer
            format: int64
            description: What rows and labels take in the store.
    Logged:
      type: string
      description: |-
        What a log of predictions had of a column. A job leaves out a `key`, an `answer` or one that it `never` had, unless
        `features` names it.
      enum:
      - always
      - partly
      - never
      - key
      - answer
    LossKind:
      type: string
      enum:
      - logistic
      - softmax
      - hinge
      - squared_hinge
      - square
    Losses:
      oneOf:
      - $ref: '#/components/schemas/LossKind'
      - type: array
        items:
          $ref: '#/components/schemas/LossKind'
    Matches:
      type: object
      description: Both are null if they were not counted.
      properties:
        matched:
          type:
          - integer
          - 'null'
          description: The labels whose key a logged row has.
          minimum: 0
        unmatched:
          type:
          - integer
          - 'null'
          description: The others. They are kept, and match any row that is logged later.
          minimum: 0
    Method:
      type: string
      enum:
      - quasi_newton
      - proximal_newton
      - multipliers
      - dual_ascent
      - online
      - gd
      - sgd
    Metric:
      type: string
      enum:
      - log_loss
      - brier
      - accuracy
      - balanced_accuracy
      - roc_auc
      - average_precision
      - f1
    Metrics:
      allOf:
      - $ref: '#/components/schemas/Headline'
      - type: object
        required:
        - rows
        - precision
        - recall
        - spread
        - baseline
        - macro
        - weighted
        - top_k
        - per_class
        - curves
        properties:
          rows:
            type: integer
            minimum: 0
          precision:
            type: number
            format: double
            description: Of the positive class when there are two, and otherwise the mean over classes, as `f1` is.
          recall:
            type: number
            format: double
          spread:
            $ref: '#/components/schemas/Headline'
            description: The standard error of each headline figure.
          baseline:
            $ref: '#/components/schemas/Headline'
            description: What always answering with the commonest class, at the classes' own frequencies, would score.
          macro:
            $ref: '#/components/schemas/Averages'
          weighted:
            $ref: '#/components/schemas/Averages'
            description: Averaged by each class's support.
          top_k:
            type: array
            items:
              $ref: '#/components/schemas/TopK'
            description: How often the true class is among the `k` with the highest scores.
          per_class:
            type: array
            items:
              $ref: '#/components/schemas/ClassMetrics'
          confusion_matrix:
            type:
            - array
            - 'null'
            items:
              type: array
              items:
                type: number
                format: double
            description: One row a true class and one column a predicted one, in the order of the model's classes.
          curves:
            $ref: '#/components/schemas/Curves'
          abstention:
            oneOf:
            - $ref: '#/components/schemas/Abstention'
              description: For a model that abstains. The other figures count its best guess.
            - type: 'null'
    MetricsSummary:
      allOf:
      - $ref: '#/components/schemas/Headline'
      - type: object
        required:
        - rows
        - precision
        - recall
        - spread
        properties:
          rows:
            type: integer
            minimum: 0
          precision:
            type: number
            format: double
          recall:
            type: number
            format: double
          spread:
            $ref: '#/components/schemas/Headline'
            description: The standard error of each headline figure.
          abstention:
            oneOf:
            - $ref: '#/components/schemas/Abstention'
            - type: 'null'
      description: The main figures of some rows.
    MistakenRow:
      type: object
      required:
      - row
      - label
      - predicted
      properties:
        row:
          type: integer
          format: int32
          description: The row's number in the dataset, from 1.
          minimum: 0
        label: {}
        predicted:
          description: What a model that had not seen the row predicted.
        probability:
          type:
          - number
          - 'null'
          format: float
          description: The probabilities that it gave to `label` and to `predicted`. Null if the model has none.
        confidence:
          type:
          - number
          - 'null'
          format: float
        values:
          type:
          - object
          - 'null'
          description: The row itself. Null once the dataset has been deleted.
    Mistakes:
      type: object
      required:
      - model
      - items
      properties:
        model:
          type: string
        dataset:
          type:
          - string
          - 'null'
          description: The dataset that validation took its rows from.
        items:
          type: array
          items:
            $ref: '#/components/schemas/MistakenRow'
          description: The worst come first. A model keeps the worst thousand.
        next:
          type:
          - string
          - 'null'
          description: What to send as `after` for the next page. Null on the last.
    Model:
      allOf:
      - $ref: '#/components/schemas/Card'
      - type: object
        required:
        - name
        - version
        - aliases
        - created_at
        properties:
          name:
            type: string
          version:
            type: integer
            format: int64
          aliases:
            type: array
            items:
              type: string
            description: Those that name this version.
          created_at:
            type: string
          job:
            type:
            - string
            - 'null'
            description: Null if it was imported.
    ModelMetadata:
      type: object
      required:
      - name
      - versions
      - platform
      - inputs
      - outputs
      - parameters
      properties:
        name:
          type: string
        versions:
          type: array
          items:
            type: string
          description: The newest thousand.
        platform:
          type: string
        inputs:
          type: array
          items:
            $ref: '#/components/schemas/TensorInfo'
        outputs:
          type: array
          items:
            $ref: '#/components/schemas/TensorInfo'
        parameters:
          type: object
          description: The labels, in the order of the columns of `predict_proba`, as a JSON array under `classes`.
          additionalProperties:
            type: string
          propertyNames:
            type: string
    ModelMetrics:
      type: object
      required:
      - training
      properties:
        training:
          $ref: '#/components/schemas/Metrics'
        validation:
          oneOf:
          - $ref: '#/components/schemas/Metrics'
            description: These come from predictions on rows that the predicting fit did not see.
          - type: 'null'
    ModelReady:
      type: object
      required:
      - name
      - ready
      properties:
        name:
          type: string
        ready:
          type: boolean
    ModelSummary:
      allOf:
      - $ref: '#/components/schemas/Outline'
      - type: object
        required:
        - name
        - version
        - created_at
        - aliases
        properties:
          name:
            type: string
          version:
            type: integer
            format: int64
          created_at:
            type: string
          aliases:
            type: object
            description: All of the model's aliases, each with the version that it names.
            additionalProperties:
              type: integer
              format: int64
            propertyNames:
              type: string
    MonitorReport:
      allOf:
      - $ref: '#/components/schemas/Drift'
      - type: object
        required:
        - model
        - since
        - until
        - period
        - periods
        - versions
        - warnings
        properties:
          model:
            type: string
          since:
            type: string
          until:
            type: string
          period:
            $ref: '#/components/schemas/Period'
          actual:
            oneOf:
            - $ref: '#/components/schemas/MetricsSummary'
              description: The figures of the logged rows that have a label. Null until there is feedback.
            - type: 'null'
          periods:
            type: array
            items:
              $ref: '#/components/schemas/PeriodFigures'
            description: Those in which this version served any row.
          versions:
            type: array
            items:
              $ref: '#/components/schemas/VersionFigures'
            description: The newest ten versions that served any row in this time.
          warnings:
            type: array
            items:
              $ref: '#/components/schemas/Warning'
    Monotone:
      type: string
      description: The one way in which the positive class's probability may move as a number grows.
      enum:
      - increasing
      - decreasing
    Norms:
      type: object
      required:
      - l1
      - l2
      properties:
        l1:
          type: number
          format: double
        l2:
          type: number
          format: double
    Outline:
      type: object
      required:
      - target
      - class_count
      - rows
      properties:
        target:
          type: string
        class_count:
          type: integer
          minimum: 0
        rows:
          type: integer
          minimum: 0
        validation:
          oneOf:
          - $ref: '#/components/schemas/Headline'
          - type: 'null'
    Page_DatasetSummary:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
            required:
            - id
            - created_at
            - bytes
            - rows
            - column_count
            properties:
              id:
                type: string
              name:
                type:
                - string
                - 'null'
              created_at:
                type: string
              bytes:
                type: integer
                format: int64
              rows:
                type: integer
                format: int64
              column_count:
                type: integer
                format: int64
        next:
          type:
          - string
          - 'null'
          description: What to send as `after` for the next page. Null on the last.
    Page_Histogram:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
            description: Counts of rows in bins of equal width. Times are seconds since 1970, and texts count by their characters.
            required:
            - column
            - from
            - to
            - counts
            properties:
              column:
                type: string
              from:
                type: number
                format: double
              to:
                type: number
                format: double
              counts:
                type: array
                items:
                  type: integer
                  minimum: 0
        next:
          type:
          - string
          - 'null'
          description: What to send as `after` for the next page. Null on the last.
    Page_Import:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
            required:
            - id
            - url
            - status
            - progress
            - created_at
            properties:
              id:
                type: string
              url:
                type: string
              status:
                $ref: '#/components/schemas/Status'
              progress:
                $ref: '#/components/schemas/ImportProgress'
              dataset:
                type:
                - string
                - 'null'
                description: The dataset that it made.
              error:
                oneOf:
                - $ref: '#/components/schemas/Problem'
                - type: 'null'
              created_at:
                type: string
              finished_at:
                type:
                - string
                - 'null'
        next:
          type:
          - string
          - 'null'
          description: What to send as `after` for the next page. Null on the last.
    Page_Job:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
            required:
            - id
            - status
            - dataset
            - progress
            - spec
            - attempts
            - memory_bytes
            - spillable_bytes
            - created_at
            properties:
              id:
                type: string
              status:
                $ref: '#/components/schemas/Status'
              dataset:
                type: string
              model:
                type:
                - string
                - 'null'
                description: The version that it made, such as `churn@1`.
              error:
                oneOf:
                - $ref: '#/components/schemas/Problem'
                - type: 'null'
              progress:
                $ref: '#/components/schemas/Progress'
              spec:
                $ref: '#/components/schemas/Spec'
                description: As it was posted.
              attempts:
                type: integer
                format: int64
                description: How many times it has been started.
              memory_bytes:
                type: integer
                format: int64
                description: The most memory that it has needed so far, besides its mapped dataset and its encoded features.
                minimum: 0
              spillable_bytes:
                type: integer
                format: int64
                description: 'The most that its encoded features have taken so far: in memory if there is room, and otherwise on disk.'
                minimum: 0
              created_at:
                type: string
              started_at:
                type:
                - string
                - 'null'
              finished_at:
                type:
                - string
                - 'null'
        next:
          type:
          - string
          - 'null'
          description: What to send as `after` for the next page. Null on the last.
    Page_ModelSummary:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            allOf:
            - $ref: '#/components/schemas/Outline'
            - type: object
              required:
              - name
              - version
              - created_at
              - aliases
              properties:
                name:
                  type: string
                version:
                  type: integer
                  format: int64
                created_at:
                  type: string
                aliases:
                  type: object
                  description: All of the model's aliases, each with the version that it names.
                  additionalProperties:
                    type: integer
                    format: int64
                  propertyNames:
                    type: string
        next:
          type:
          - string
          - 'null'
          description: What to send as `after` for the next page. Null on the last.
    Page_Record:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
            description: A row, with a key for each column.
            additionalProperties: {}
            propertyNames:
              type: string
        next:
          type:
          - string
          - 'null'
          description: What to send as `after` for the next page. Null on the last.
    Period:
      type: string
      enum:
      - hour
      - day
    PeriodFigures:
      allOf:
      - $ref: '#/components/schemas/TrafficFigures'
      - type: object
        required:
        - start
        properties:
          start:
            type: string
    PrecisionRecall:
      type: object
      required:
      - precision
      - recall
      - thresholds
      properties:
        precision:
          type: array
          items:
            type: number
            format: double
        recall:
          type: array
          items:
            type: number
            format: double
        thresholds:
          type: array
          items:
            type: number
            format: double
          description: For two classes, the probability (or score) from which a row counts as positive at each point.
    Prediction:
      allOf:
      - oneOf:
        - $ref: '#/components/schemas/Explanation'
        - type: 'null'
      - type: object
        required:
        - label
        properties:
          label:
            description: Null when the model abstains.
          probabilities:
            type:
            - object
            - 'null'
            description: Left out if the model has none.
            additionalProperties:
              type: number
              format: double
            propertyNames:
              type: string
          scores:
            type:
            - object
            - 'null'
            description: The positive class's, or one a class.
            additionalProperties:
              type: number
              format: double
            propertyNames:
              type: string
          distance:
            type:
            - number
            - 'null'
            format: double
      description: Kept columns come first, under their own names. One that has the name of a field here gets `input_` before it.
    Predictions:
      type: object
      description: The JSON reply. It is written straight from the scores, so this type only describes it.
      required:
      - model
      - predictions
      - warnings
      properties:
        model:
          type: string
          description: The version that answered.
        predictions:
          type: array
          items:
            $ref: '#/components/schemas/Prediction'
        warnings:
          type: array
          items:
            $ref: '#/components/schemas/Warning'
    Problem:
      type: object
      required:
      - type
      - title
      - status
      - code
      - detail
      properties:
        type:
          type: string
          description: Always `about:blank`; `code` tells problems apart.
        title:
          type: string
        status:
          type: integer
          format: int32
          minimum: 0
        code:
          $ref: '#/components/schemas/Code'
        detail:
          type: string
          description: What to change.
    Progress:
      type: object
      description: How far a job has come.
      required:
      - stage
      - iteration
      properties:
        stage:
          $ref: '#/components/schemas/Stage'
        done:
          type: number
          format: double
          description: About what share of the job has been done, from 0 to 1. It never falls.
        trials:
          type: integer
          description: How many settings have been validated.
          minimum: 0
        iteration:
          type: integer
          description: The iteration of the fit that is under way.
          minimum: 0
        cost:
          type:
          - number
          - 'null'
          format: double
        gap:
          type:
          - number
          - 'null'
          format: double
          description: How far the cost may still be from its minimum, as a share of the cost.
    Ratios:
      oneOf:
      - type: number
        format: double
      - type: array
        items:
          type: number
          format: double
    Reading:
      type: object
      description: The conventions of one column. A model keeps them, so that it reads cells as its training did.
      properties:
        decimal:
          $ref: '#/components/schemas/Decimal'
        date_order:
          oneOf:
          - $ref: '#/components/schemas/DateOrder'
          - type: 'null'
        duration:
          oneOf:
          - $ref: '#/components/schemas/ClockUnits'
            description: Set for a column of durations or times of day, whose values are seconds. It says how `12:30` is read.
          - type: 'null'
        missing:
          type: array
          items:
            type: string
          description: Cells that mean missing, besides an empty one.
        strays:
          type: array
          items:
            type: string
          description: Words that were found among numbers or dates, and taken as missing there. If there are 100, any word is.
        case_sensitive:
          type: boolean
    Ready:
      type: object
      required:
      - ready
      properties:
        ready:
          type: boolean
    Record:
      type: object
      description: A row, with a key for each column.
      additionalProperties: {}
      propertyNames:
        type: string
    Roc:
      type: object
      required:
      - false_positive_rate
      - true_positive_rate
      properties:
        false_positive_rate:
          type: array
          items:
            type: number
            format: double
        true_positive_rate:
          type: array
          items:
            type: number
            format: double
    Segment:
      type: object
      required:
      - value
      - rows
      - metrics
      properties:
        value:
          $ref: '#/components/schemas/Value'
          description: The column's value, or the lowest in a range. Null for the rows that have none.
        to:
          oneOf:
          - $ref: '#/components/schemas/Value'
            description: The highest value in a range.
          - type: 'null'
        rows:
          type: integer
          minimum: 0
        metrics:
          $ref: '#/components/schemas/MetricsSummary'
    ServerMetadata:
      type: object
      required:
      - name
      - version
      - extensions
      properties:
        name:
          type: string
        version:
          type: string
        extensions:
          type: array
          items:
            type: string
    Shares:
      type: object
      description: A share of training's rows, and of the new ones.
      required:
      - training
      - current
      properties:
        training:
          type: number
          format: double
        current:
          type: number
          format: double
    Shift:
      type: object
      required:
      - drifted
      - psi
      - measure
      - bins
      properties:
        drifted:
          type: boolean
          description: Whether the shift is beyond chance, and its `psi` at least 0.1.
        psi:
          type: number
          format: double
          description: The population stability index over the `bins`. On few rows it is high by chance alone.
        measure:
          $ref: '#/components/schemas/DriftMeasure'
        bins:
          type: array
          items:
            $ref: '#/components/schemas/DriftBin'
          description: Those that any row is in.
    Solver:
      type: string
      enum:
      - auto
      - online
      - gd
      - sgd
    Spec:
      type: object
      description: Only `target` is required, and `dataset` unless the file comes with the spec.
      required:
      - target
      properties:
        dataset:
          type:
          - string
          - 'null'
          description: A dataset's id.
        target:
          type: string
          description: The column to predict.
        model:
          type:
          - string
          - 'null'
          description: The name to store the model under. Made up if not given.
        features:
          type:
          - array
          - 'null'
          items:
            type: string
          description: The columns to use. By default all but ids and constants.
        exclude:
          type:
          - array
          - 'null'
          items:
            type: string
        types:
          type:
          - object
          - 'null'
          description: Types that replace the inferred ones.
          additionalProperties:
            $ref: '#/components/schemas/ColumnType'
          propertyNames:
            type: string
        weight:
          type:
          - string
          - 'null'
          description: A column of row weights.
        class_weight:
          oneOf:
          - $ref: '#/components/schemas/ClassWeight'
            description: '`"balanced"`, or a weight for some labels. The others have 1.'
          - type: 'null'
        positive:
          description: The class that two-class scores and metrics speak of. By default the last of the sorted labels.
        loss:
          oneOf:
          - $ref: '#/components/schemas/Losses'
            description: A loss, or a list of them to search. By default `logistic`.
          - type: 'null'
        margin:
          type:
          - number
          - 'null'
          format: double
          description: For the hinges. By default 1.
        strength:
          oneOf:
          - $ref: '#/components/schemas/Strength'
            description: 'The penalty''s strength: a number, a list to search, or `"auto"` (the default) to search a path.'
          - type: 'null'
        l1_ratio:
          oneOf:
          - $ref: '#/components/schemas/Ratios'
            description: The L1 share of the penalty, or a list to search. By default 0.
          - type: 'null'
        metric:
          oneOf:
          - $ref: '#/components/schemas/Metric'
            description: What a search chooses by. By default `log_loss`.
          - type: 'null'
        bias:
          type:
          - boolean
          - 'null'
          description: By default true.
        standardize:
          type:
          - boolean
          - 'null'
          description: By default true.
        bins:
          oneOf:
          - $ref: '#/components/schemas/Bins'
            description: |-
              A piecewise-linear curve for each number: a count of bins, 0 for none, or `"auto"` to take curves if validation
              shows a gain.
          - type: 'null'
        interactions:
          oneOf:
          - $ref: '#/components/schemas/Interactions'
            description: |-
              How many combinations of columns may be found and added, or 0 for none. By default `"auto"` if the job leaves the
              model's form to linclass, and otherwise 0.
          - type: 'null'
        monotone:
          type:
          - object
          - 'null'
          description: Numbers with which the positive class's probability may only rise, or only fall.
          additionalProperties:
            $ref: '#/components/schemas/Monotone'
          propertyNames:
            type: string
        terms:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/TermScales'
          description: The curves and interactions to use, and how much room each has. A job finds these itself unless they are given.
        contrast:
          type:
          - boolean
          - 'null'
          description: |-
            Whether each term of a text is scaled by how unevenly the classes use it. By default true from 500 rows up, if the
            job leaves the model's form to linclass.
        temperature:
          type:
          - number
          - 'null'
          format: double
          description: |-
            What logistic or softmax scores are divided by, so that their probabilities are neither too sure nor too timid. By default
            validation chooses it for a model with a `contrast` or with `terms` that the job found, and otherwise it is 1.
        char_ngrams:
          oneOf:
          - $ref: '#/components/schemas/CharNgrams'
            description: |-
              Character n-grams: for each text, for the listed ones, or `"auto"` to take them if validation shows a gain or the
              script has no spaces.
          - type: 'null'
        punctuation:
          type:
          - boolean
          - 'null'
          description: Whether punctuation marks are terms of a text. By default true if the job leaves the model's form to linclass.
        clip:
          type:
          - boolean
          - 'null'
          description: |-
            Whether outliers, and new values beyond the training range, count as the edge of that range, and sentinels as
            missing. By default true if the job leaves the model's form to linclass.
        time_features:
          type:
          - object
          - 'null'
          description: |-
            The features of each listed time. One that is not listed gets those that help on the latest rows if the job
            leaves the model's form to linclass, and otherwise its trend, month, weekday and hour.
          additionalProperties:
            type: array
            items:
              $ref: '#/components/schemas/TimeFeature'
          propertyNames:
            type: string
        crosses:
          type:
          - array
          - 'null'
          items:
            type: array
            items:
              type: string
          description: Lists of columns whose combinations become features. A time may be given as `name:month`, `name:weekday` or `name:hour`.
        min_level_count:
          type:
          - integer
          - 'null'
          description: Levels with fewer rows are pooled. By default only a column of over 100 levels pools any.
          minimum: 0
        solver:
          oneOf:
          - $ref: '#/components/schemas/Solver'
          - type: 'null'
        tolerance:
          type:
          - number
          - 'null'
          format: double
          description: How far the cost may stay above its minimum, relative to it. By default 1e-5.
        max_iterations:
          type:
          - integer
          - 'null'
          minimum: 0
        learning_rate:
          type:
          - number
          - 'null'
          format: double
        epochs:
          type:
          - integer
          - 'null'
          minimum: 0
        batch_size:
          type:
          - integer
          - 'null'
          minimum: 0
        momentum:
          type:
          - number
          - 'null'
          format: double
        seed:
          type:
          - integer
          - 'null'
          format: int64
          description: For the validation split and for `sgd`. By default 0.
          minimum: 0
        dropout:
          type:
          - number
          - 'null'
          format: double
          description: The chance that an input is zeroed.
        batch_norm:
          type:
          - boolean
          - 'null'
        cutout:
          type:
          - integer
          - 'null'
          description: The side of the square that is zeroed, in pixels.
          minimum: 0
        mixup:
          type:
          - number
          - 'null'
          format: double
          description: The parameter of the Beta distribution that blends are drawn from.
        image_shape:
          type:
          - array
          - 'null'
          items:
            type: integer
            minimum: 0
          description: '`[height, width]` or `[height, width, channels]`.'
        validation:
          oneOf:
          - $ref: '#/components/schemas/Validation'
          - type: 'null'
        decision:
          oneOf:
          - $ref: '#/components/schemas/Decision'
          - type: 'null'
        warm_start:
          type:
          - string
          - 'null'
          description: A model to start from.
      additionalProperties: false
    Stage:
      type: string
      enum:
      - waiting
      - encoding
      - validating
      - fitting
      - done
    Status:
      type: string
      enum:
      - queued
      - running
      - succeeded
      - failed
      - cancelled
    Stop:
      type: string
      enum:
      - tolerance
      - iteration_limit
      - precision
      - separable
      - early_stopping
    Strength:
      oneOf:
      - $ref: '#/components/schemas/Auto'
      - type: number
        format: double
      - type: array
        items:
          type: number
          format: double
    Template:
      type: object
      required:
      - class
      - positive
      - negative
      properties:
        class: {}
        positive:
          type: array
          items:
            $ref: '#/components/schemas/Trait'
          description: The features that speak most for the class, and most against it.
        negative:
          type: array
          items:
            $ref: '#/components/schemas/Trait'
    Templates:
      type: object
      required:
      - templates
      properties:
        templates:
          type: array
          items:
            $ref: '#/components/schemas/Template'
        image_shape:
          type:
          - array
          - 'null'
          items:
            type: integer
            minimum: 0
          description: If it is set, `format=png` draws the templates.
    Tensor:
      allOf:
      - $ref: '#/components/schemas/TensorInfo'
      - type: object
        properties:
          parameters:
            type:
            - object
            - 'null'
          data:
            description: Flat or nested, row by row. Left out when the data is binary.
    TensorInfo:
      type: object
      required:
      - name
      - datatype
      - shape
      properties:
        name:
          type: string
        datatype:
          $ref: '#/components/schemas/Datatype'
        shape:
          type: array
          items:
            type: integer
            format: int64
          description: In metadata, −1 stands for any number of rows.
    TermScales:
      type: object
      description: |-
        How much room one column or one interaction has. Its features are multiplied by these scales, so twice the scale
        means a quarter of the L2 penalty.
      required:
      - columns
      properties:
        columns:
          type: array
          items:
            type: string
          description: One column, or the two or three of an interaction. There a time is `name:month`, `name:weekday` or `name:hour`.
        scale:
          type:
          - number
          - 'null'
          format: double
          description: For the column's plain features, or for the interaction's table. By default 1.
        curve:
          type:
          - number
          - 'null'
          format: double
          description: For a number's smooth curve. By default it has none.
        spikes:
          type:
          - number
          - 'null'
          format: double
          description: For what single values of a number add to its curve. By default they add nothing.
      additionalProperties: false
    TimeFeature:
      oneOf:
      - type: string
        description: The time itself, as a number.
        enum:
        - trend
      - type: string
        enum:
        - month
      - type: string
        enum:
        - weekday
      - type: string
        enum:
        - hour
      - type: object
        description: How long it is after the time in this other column.
        required:
        - since
        properties:
          since:
            type: string
            description: How long it is after the time in this other column.
      description: Something that a time can become.
    TopK:
      type: object
      required:
      - k
      - accuracy
      properties:
        k:
          type: integer
          minimum: 0
        accuracy:
          type: number
          format: double
    TrafficFigures:
      type: object
      description: A report in brief.
      required:
      - rows
      - drifted_columns
      properties:
        rows:
          type: integer
          format: int64
          minimum: 0
        drifted:
          type:
          - boolean
          - 'null'
        drifted_columns:
          type: array
          items:
            type: string
        effect:
          type:
          - number
          - 'null'
          format: double
        expected:
          oneOf:
          - $ref: '#/components/schemas/Expected'
          - type: 'null'
        actual:
          oneOf:
          - $ref: '#/components/schemas/MetricsSummary'
          - type: 'null'
    Trait:
      type: object
      required:
      - feature
      - weight
      - strength
      properties:
        feature:
          type: string
        weight:
          type: number
          format: double
          description: In the column's own units. A curve counts as its overall slope, and a word includes its runs of characters.
        strength:
          type: number
          format: double
          description: The weight times the feature's standard deviation, by which they are ranked.
    Trial:
      type: object
      required:
      - loss
      - l1_ratio
      - strength
      - extended
      - metric
      - value
      - spread
      - chosen
      properties:
        loss:
          $ref: '#/components/schemas/LossKind'
        l1_ratio:
          type: number
          format: double
        strength:
          type: number
          format: double
        extended:
          type: boolean
          description: 'Whether it had more than the plain features: curves, interactions, character n-grams or scales of their own.'
        interactions:
          type: integer
          description: The most interactions that any of its folds had.
          minimum: 0
        rows:
          type:
          - integer
          - 'null'
          description: If it was made on a sample of the rows, how many that had. Its strength is for that many.
          minimum: 0
        metric:
          $ref: '#/components/schemas/Metric'
        value:
          type: number
          format: double
          description: The metric on the validation rows, and its standard error.
        spread:
          type: number
          format: double
        chosen:
          type: boolean
    Validation:
      type: object
      properties:
        method:
          oneOf:
          - $ref: '#/components/schemas/ValidationMethod'
          - type: 'null'
        folds:
          type:
          - integer
          - 'null'
          description: For `cv`. By default 5.
          minimum: 0
        group:
          type:
          - string
          - 'null'
          description: 'For `cv` and `holdout`: rows with the same value in this column stay together.'
        fraction:
          type:
          - number
          - 'null'
          format: double
          description: 'For `holdout` and `time`: the share of rows that is held out. By default 0.2.'
        column:
          type:
          - string
          - 'null'
          description: 'For `time`: the rows with the largest values in this column are held out.'
        id:
          type:
          - string
          - 'null'
          description: For `dataset`.
      additionalProperties: false
    ValidationMethod:
      type: string
      enum:
      - auto
      - cv
      - holdout
      - time
      - dataset
      - none
    Value: {}
    VersionFigures:
      allOf:
      - $ref: '#/components/schemas/TrafficFigures'
      - type: object
        required:
        - version
        properties:
          version:
            type: integer
            format: int64
    WantedOutput:
      type: object
      required:
      - name
      properties:
        name:
          type: string
        parameters:
          type:
          - object
          - 'null'
    Warning:
      type: object
      description: Something that did not stop the work but that the user should know.
      required:
      - code
      - detail
      properties:
        code:
          type: string
        detail:
          type: string
    Weights:
      type: object
      description: A sparse column may have millions of positions, so the long lists are made as they are written.
      required:
      - classes
      - rows
      - features
      - weights
      - bias
      - norms
      properties:
        classes:
          type: array
          items: {}
        rows:
          type: array
          items: {}
          description: 'The class of each row of `weights`: the positive one, or all.'
        features:
          type: array
          items:
            type: string
        weights:
          type: array
          items:
            type: array
            items:
              type: number
              format: double
          description: With `bias_trick`, each row ends with its bias and `features` with `(bias)`.
        bias:
          type: array
          items:
            type: number
            format: double
        norms:
          type: array
          items:
            $ref: '#/components/schemas/Norms'
          description: The norms of each row, without its bias.
        coefficients:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/Coefficient'
          description: They are there only for a small logistic or softmax fit with no penalty and no class weights.
  securitySchemes:
    key:
      type: http
      scheme: bearer
security:
- {}
- key: []
