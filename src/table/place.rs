//! Which names and values fit a row of `Sessions`, and the ids of all the others.

use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::link::{Cell, Reader, Row};
use crate::engine::{Area, FieldFormat, Key};

/// The most bytes of a value in one row, unless the server takes fewer.
pub const LARGEST_VALUE: usize = 4 << 20;

const GUID_WIDTH: usize = 32;
const KEY_WIDTH: usize = 256;
const PAGE_WIDTH: usize = 32;

/// The rows of one hash.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Home {
    pub guid: Bytes,
    pub area: Area,
}

impl Home {
    pub fn of(key: &Key) -> Option<Self> {
        let (guid, area) = Area::of(key.name());
        // A GUID that sorts before the empty string would escape every walk.
        let walkable = guid.first().is_some_and(|first| *first > b' ');
        (key.db() == 0 && walkable && fits(guid, GUID_WIDTH) && !is_licence(guid))
            .then(|| Self { guid: key.packed().slice_ref(guid), area })
    }

    pub fn read(row: &mut Reader) -> Self {
        let (guid, area) = (row.bytes(), row.int());
        Self { guid, area: Area { read_once: area & 1 != 0, user: area & 2 != 0 } }
    }

    /// The key that shows these rows, if any does.
    pub fn key(&self) -> Option<Key> {
        let key = Key::new(0, &self.area.key_name(&self.guid));
        (Self::of(&key).as_ref() == Some(self)).then_some(key)
    }

    /// The GUID and area, followed by more cells.
    pub fn row(&self, more: impl IntoIterator<Item = Cell>) -> Row {
        let area = i64::from(self.area.read_once) + 2 * i64::from(self.area.user);
        [Cell::Text(self.guid.clone()), Cell::Int(area)].into_iter().chain(more).collect()
    }
}

/// The `Key` and `Page` of a row.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Seat {
    key: Bytes,
    page: Bytes,
}

impl Seat {
    /// Where a field's row would be, if any database could have one.
    pub fn of(format: FieldFormat, field: &[u8]) -> Option<Self> {
        let (key, page) = format.split(field);
        (fits(&key, 2 * KEY_WIDTH) && fits(&page, 2 * PAGE_WIDTH))
            .then(|| Self { key: key.into(), page: page.into() })
    }

    pub fn read(row: &mut Reader) -> Self {
        Self { key: row.bytes(), page: row.bytes() }
    }

    /// Whether every database can have it.
    pub fn fits(&self) -> bool {
        fits(&self.key, KEY_WIDTH) && fits(&self.page, PAGE_WIDTH)
    }

    pub fn field(&self, format: FieldFormat) -> Bytes {
        format.join(&self.key, &self.page).into()
    }

    pub fn cells(&self) -> [Cell; 2] {
        [Cell::Text(self.key.clone()), Cell::Text(self.page.clone())]
    }
}

pub fn value_fits(value: &[u8], largest: usize) -> bool {
    value.len() <= largest && text(value).is_some()
}

fn text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

/// Widths count UTF-16 units, the strictest measure of any database.
fn fits(bytes: &[u8], width: usize) -> bool {
    let is_short = |text: &str| text.len() <= width || text.encode_utf16().count() <= width;
    bytes.len() <= 3 * width && text(bytes).is_some_and(is_short)
}

/// Whether a collation might take this for `@TrialLicense`, ignoring case, accents and padding.
fn is_licence(guid: &[u8]) -> bool {
    const NAME: &str = "TrialLicense";
    let Some(name) = guid.strip_prefix(b"@").and_then(text).map(str::trim_end) else {
        return false;
    };
    let alike =
        |(given, known): (char, char)| !given.is_ascii() || given.eq_ignore_ascii_case(&known);
    name.chars().count() == NAME.len() && name.chars().zip(NAME.chars()).all(alike)
}

pub fn key_id(key: &Key) -> Bytes {
    [&[key.db()], &Sha256::digest(key.name())[..16]].concat().into()
}

pub fn member_id(name: &[u8]) -> Bytes {
    Bytes::copy_from_slice(&Sha256::digest(name)[..16])
}

/// Reads an id and a name.
pub fn read_key(row: &mut Reader) -> (Bytes, Key) {
    let id = row.bytes();
    let key = Key::new(id.first().copied().unwrap_or(0), &row.bytes());
    (id, key)
}
