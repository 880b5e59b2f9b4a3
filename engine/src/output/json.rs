//! A table as a JSON array with one row on each line.

use std::io::{self, Write};

use serde::ser::{SerializeMap, Serializer};

use crate::analysis::ViewTable;

pub fn write(table: &ViewTable, out: &mut impl Write) -> io::Result<()> {
    let has_superseded = table.has_superseded();
    out.write_all(b"[")?;
    for (index, row) in table.rows.iter().enumerate() {
        out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
        let mut serializer = serde_json::Serializer::new(&mut *out);
        let mut fields = serializer.serialize_map(None)?;
        if let Some(campaign) = &row.campaign {
            fields.serialize_entry("campaign", campaign)?;
        }
        fields.serialize_entry("params", &row.params)?;
        if let Some(labels) = &row.labels {
            fields.serialize_entry("labels", labels)?;
        }
        for (column, cell) in table.columns.iter().zip(row.cells()) {
            fields.serialize_entry(column.name, cell)?;
        }
        if has_superseded {
            fields.serialize_entry("superseded", &row.superseded)?;
        }
        fields.serialize_entry("warnings", &row.warnings)?;
        fields.end()?;
    }
    out.write_all(if table.rows.is_empty() { b"]\n" } else { b"\n]\n" })
}
