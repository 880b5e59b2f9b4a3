-- The stored study, and the summary of a campaign at rest.
CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;

-- Every build and point that was ever submitted, with the canonical text behind its key.
CREATE TABLE subjects (
    key     TEXT PRIMARY KEY,
    subject TEXT NOT NULL
) STRICT;

CREATE TABLE batches (
    number INTEGER PRIMARY KEY,
    batch  TEXT NOT NULL
) STRICT;

-- What each job wrote about its host.
CREATE TABLE jobs (
    batch  INTEGER NOT NULL,
    task   INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (batch, task)
) STRICT;

CREATE TABLE attempts (
    batch   INTEGER NOT NULL,
    step    INTEGER NOT NULL,
    attempt TEXT NOT NULL,
    PRIMARY KEY (batch, step)
) STRICT, WITHOUT ROWID;

-- What each attempt wrote about itself: command, variables, modules and times.
CREATE TABLE records (
    batch  INTEGER NOT NULL,
    step   INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (batch, step)
) STRICT;

-- A run's values under one analysis key. Earlier keys stay, so that undoing an edit needs no output.
CREATE TABLE readings (
    batch    INTEGER NOT NULL,
    step     INTEGER NOT NULL,
    analysis TEXT NOT NULL,
    reading  TEXT NOT NULL,
    PRIMARY KEY (batch, step, analysis)
) STRICT;
