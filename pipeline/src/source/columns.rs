//! Which columns make the key and the value, and whether the files agree on them.

use arrow_schema::{DataType, Field};
use serde::{Deserialize, Serialize};
use sotto_schemas::keys::{KeyColumn, KeyEncoding, KeyFormat, KeyType};
use sotto_schemas::manifest::{Manifest, ValueEncoding, ValueForm};

use super::int96;
use crate::{Error, Options};

/// A column of one file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Column {
    pub name: String,
    pub kind: ColumnType,
}

/// A type, without what differs between writers of the same table: widths, precisions and layouts in memory.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ColumnType {
    Key(KeyType),
    /// What pandas writes for a column that holds only nulls. It fits any type.
    Null,
    Other(String),
}

impl Column {
    pub fn of(field: &Field) -> Self {
        use DataType::*;
        let other = |name: &str| ColumnType::Other(name.into());
        let kind = match field.data_type() {
            Null => ColumnType::Null,
            FixedSizeBinary(_) if is_uuid(field) => ColumnType::Key(KeyType::Uuid),
            FixedSizeBinary(_) if int96::is_int96(field) => other("timestamp"),
            Utf8 | LargeUtf8 | Utf8View => ColumnType::Key(KeyType::String),
            Binary | LargeBinary | BinaryView => ColumnType::Key(KeyType::Binary { length: None }),
            FixedSizeBinary(length) => ColumnType::Key(KeyType::Binary { length: Some(*length as u32) }),
            Boolean => ColumnType::Key(KeyType::Boolean),
            Date32 => ColumnType::Key(KeyType::Date),
            Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => {
                ColumnType::Key(KeyType::Decimal { scale: *scale.max(&0) as u8 })
            }
            kind if kind.is_integer() => ColumnType::Key(KeyType::Integer),
            kind if kind.is_floating() => other("float"),
            Timestamp(..) => other("timestamp"),
            Time32(_) | Time64(_) => other("time"),
            List(_) | LargeList(_) | FixedSizeList(..) => other("list"),
            Struct(_) => other("struct"),
            Map(..) => other("map"),
            kind => other(&kind.to_string()),
        };
        Self { name: field.name().clone(), kind }
    }
}

pub(super) fn is_uuid(field: &Field) -> bool {
    field.extension_type_name() == Some("arrow.uuid")
}

impl ColumnType {
    /// The type that holds both, if there is one.
    fn merge(&self, other: &Self) -> Option<Self> {
        use KeyType::{Binary, Decimal};
        match (self, other) {
            (Self::Null, kind) | (kind, Self::Null) => Some(kind.clone()),
            _ if self == other => Some(self.clone()),
            (Self::Key(Binary { .. }), Self::Key(Binary { .. })) => Some(Self::Key(Binary { length: None })),
            (Self::Key(Decimal { scale: a }), Self::Key(Decimal { scale: b })) => {
                Some(Self::Key(Decimal { scale: *a.max(b) }))
            }
            _ => None,
        }
    }

    fn name(&self) -> &str {
        match self {
            Self::Key(kind) => kind.name(),
            Self::Null => "null",
            Self::Other(name) => name,
        }
    }
}

/// The columns that the user named.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Wanted {
    pub key: Vec<String>,
    /// Empty for all but the key's.
    pub value: Vec<String>,
    /// Whether there is no value at all.
    pub is_set: bool,
    pub order_by: Option<String>,
    pub deleted: Option<String>,
    /// For text files: their delimiter, and their columns if they have no header.
    pub delimiter: Option<u8>,
    pub text_columns: Vec<String>,
}

/// How rows become keys and values.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Encoding {
    pub key: KeyEncoding,
    pub value: ValueEncoding,
}

impl Encoding {
    pub fn of(manifest: &Manifest) -> Self {
        Self { key: manifest.key.clone(), value: manifest.value.clone() }
    }
}

/// Where the column of this name is among a file's. Letter case counts only if it must.
pub(super) fn find(name: &str, columns: &[Column], file: &str) -> Result<usize, Error> {
    let matching = |same: &dyn Fn(&str) -> bool| -> Vec<usize> {
        (0..columns.len()).filter(|index| same(&columns[*index].name)).collect()
    };
    let mut found = matching(&|other| other == name);
    if found.is_empty() {
        found = matching(&|other| other.to_lowercase() == name.to_lowercase());
    }
    let problem = match found[..] {
        [index] => return Ok(index),
        [] => format!("{file} has no column {name:?}"),
        _ => format!("{file} has several columns that {name:?} could mean"),
    };
    let names: Vec<String> = columns.iter().map(|column| format!("{:?}", column.name)).collect();
    Err(Error::input(problem).help(format!("its columns are {}", names.join(", "))))
}

impl Wanted {
    pub fn new(options: &Options) -> Result<Self, Error> {
        let Options { key, value, order_by, deleted, delimiter, columns: text_columns, .. } = options.clone();
        for (flag, names) in [("--key", &key), ("--value", &value), ("--columns", &text_columns)] {
            if let Some((_, name)) = names.iter().enumerate().find(|(index, name)| names[..*index].contains(name)) {
                return Err(Error::input(format!("{flag} names the column {name:?} twice")));
            }
        }
        if key.is_empty() {
            return Err(Error::input("no key column was named").help("pass --key COLUMN"));
        }
        Ok(Self { key, value, is_set: options.is_set(), order_by, deleted, delimiter, text_columns })
    }

    /// Whether columns that no flag names are read too.
    pub fn takes_all(&self) -> bool {
        self.value.is_empty() && !self.is_set
    }

    /// Every column that a flag names.
    pub fn named(&self) -> impl Iterator<Item = &String> {
        self.key.iter().chain(&self.value).chain(&self.order_by).chain(&self.deleted)
    }

    /// The indexes of the columns to read from a file, rising.
    pub(super) fn select(&self, columns: &[Column], file: &str) -> Result<Vec<usize>, Error> {
        let mut named = self.named().map(|name| find(name, columns, file)).collect::<Result<Vec<_>, _>>()?;
        named.sort_unstable();
        named.dedup();
        Ok(if self.takes_all() { (0..columns.len()).collect() } else { named })
    }

    /// Settles the encoding from each file's name and columns. It is `usual` wherever they allow that: in the case and
    /// order of names, in the type of a column that holds only nulls, and in the value of files that only delete.
    pub fn settle(
        &self,
        files: &[(&str, &[Column])],
        format: KeyFormat,
        usual: Option<&Encoding>,
    ) -> Result<Encoding, Error> {
        let same = |a: &str, b: &str| a.to_lowercase() == b.to_lowercase();
        let usual_key =
            |name: &str| usual.and_then(|usual| usual.key.columns.iter().find(|column| same(&column.name, name)));
        let key_column = |name: &String| match common_type(name, files)? {
            ColumnType::Key(kind) => Ok(KeyColumn { name: name.clone(), kind }),
            ColumnType::Null => {
                Ok(KeyColumn { name: name.clone(), kind: usual_key(name).map_or(KeyType::String, |key| key.kind) })
            }
            ColumnType::Other(kind) => {
                Err(Error::input(format!("the key column {name:?} has type {kind}, which has no one exact form"))
                    .help("use a string, binary, integer, boolean, date, UUID or decimal column, or cast this one"))
            }
        };
        let key = KeyEncoding { columns: self.key.iter().map(key_column).collect::<Result<_, _>>()?, format };
        let has_text = key.columns.iter().any(|column| matches!(column.kind, KeyType::String | KeyType::Binary { .. }));
        if format != KeyFormat::Exact && !has_text {
            return Err(Error::input("--key-format applies to string and binary columns, and the key has none"));
        }

        if let Some(name) = &self.order_by
            && let kind @ ("list" | "struct" | "map" | "binary" | "uuid") = common_type(name, files)?.name()
        {
            return Err(Error::input(format!("--order-by can't compare the column {name:?}, which has type {kind}")));
        }

        if self.is_set {
            return Ok(Encoding { key, value: ValueEncoding { columns: Vec::new(), form: ValueForm::Set } });
        }
        let mut columns = if self.value.is_empty() { self.other_columns(files)? } else { self.value.clone() };
        let usual = usual.map(|usual| &usual.value);
        let has_all = |usual: &&ValueEncoding| {
            usual.columns.len() == columns.len()
                && usual.columns.iter().all(|old| columns.iter().any(|new| same(old, new)))
        };
        let alike = usual.filter(has_all);
        if let Some(alike) = alike.filter(|_| self.value.is_empty()) {
            columns = alike.columns.clone();
        }
        let types = columns.iter().map(|name| common_type(name, files)).collect::<Result<Vec<_>, _>>()?;
        let form = match (&types[..], usual) {
            ([], Some(usual)) if self.deleted.is_some() => return Ok(Encoding { key, value: usual.clone() }),
            ([ColumnType::Null], _) => alike.map_or(ValueForm::Text, |alike| alike.form),
            ([], _) => {
                return Err(Error::input("the source has no column besides the key")
                    .help("name the value with --value, or store only the keys with --set"));
            }
            ([ColumnType::Key(KeyType::String)], _) => ValueForm::Text,
            ([ColumnType::Key(KeyType::Binary { .. })], _) => ValueForm::Binary,
            _ => ValueForm::Json,
        };
        Ok(Encoding { key, value: ValueEncoding { columns, form } })
    }

    /// Every column of any file that is not the key's. Taking only the first file's could drop a column unnoticed.
    fn other_columns(&self, files: &[(&str, &[Column])]) -> Result<Vec<String>, Error> {
        let mut names: Vec<String> = Vec::new();
        for (file, columns) in files {
            let mut taken = self
                .key
                .iter()
                .chain(&self.deleted)
                .map(|name| find(name, columns, file))
                .collect::<Result<Vec<_>, _>>()?;
            // pandas stores an index that has no name under such a one.
            taken.extend((0..columns.len()).filter(|index| columns[*index].name.starts_with("__index_level_")));
            taken.extend(names.iter().filter_map(|name| find(name, columns, file).ok()));
            names.extend(
                (0..columns.len()).filter(|index| !taken.contains(index)).map(|index| columns[index].name.clone()),
            );
        }
        Ok(names)
    }
}

fn common_type(name: &str, files: &[(&str, &[Column])]) -> Result<ColumnType, Error> {
    let (mut common, mut first) = (ColumnType::Null, "");
    for (file, columns) in files {
        let kind = &columns[find(name, columns, file)?].kind;
        first = if common == ColumnType::Null { file } else { first };
        common = common.merge(kind).ok_or_else(|| {
            Error::input(format!("column {name:?} has type {} in {first} but {} in {file}", common.name(), kind.name()))
                .help("write the files with one type for it")
        })?;
    }
    Ok(common)
}
