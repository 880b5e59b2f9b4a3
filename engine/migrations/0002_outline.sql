-- The points of the stored study, each with its key, its parameters and the steps that it needs. With the setting
-- `outline` they are all that results need, so the spec is not parsed again to show them.
--
-- From this format on, a batch names its kind and its scheduler, and an attempt lists all that it needs. Rows of
-- format 1 stay as they are, and engine/src/model/format_1.rs reads them.
CREATE TABLE points (
    number INTEGER PRIMARY KEY,
    point  TEXT NOT NULL
) STRICT;
