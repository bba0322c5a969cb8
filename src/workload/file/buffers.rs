//! A workload file's buffers. At first only the headers of their `.npy` files are read.

use std::path::Path;

use warpwright_io::toml_item::{Item, Keys};
use warpwright_io::vfs::Vfs;
use warpwright_io::{InputError, Place};
use warpwright_isa::address_space::{context_of, is_region_start};

use super::Names;
use super::contexts::on_gpu;
use crate::workload::element::ElementType;
use crate::workload::npy::{Layout, NpyFile};
use crate::workload::{Storage, Variable, Workload};

const KEYS: Keys = Keys::of(
    "buffer key",
    &[
        "file",
        "type",
        "len",
        "expect",
        "tolerance",
        "on_host",
        "context",
        "gpu",
        "address",
        "variable",
        "module",
        "managed",
    ],
);

/// The files that hold a buffer's initial and expected values.
pub struct Files<'a> {
    place: &'a Place,
    file: Option<NpyFile<'a>>,
    expect: Option<NpyFile<'a>>,
}

/// `is_dynamic` if a `malloc` command names the buffer.
pub(super) fn declare<'a>(
    item: &'a Item,
    (vfs, folder): (Vfs<'a>, &Path),
    is_dynamic: bool,
    names: &Names,
    workload: &Workload,
) -> Result<(Storage, Files<'a>), InputError> {
    let (name, place) = (&*item.key, &item.key_place);
    let table = item.table()?;
    KEYS.check(table.items)?;
    let open = |item: &Item| {
        NpyFile::open(vfs, folder.join(item.text()?)).map_err(|error| error.at(&item.place))
    };
    let file = table.optional("file", open)?;
    let layout = match (&file, table.get("type"), table.get("len")) {
        (Some(file), None, None) => file.layout.clone(),
        (Some(file), Some(item), None) => {
            let element = ElementType::named(item.text()?, &item.place)?;
            if !element.can_be_stored_as(file.layout.element) {
                return Err(item
                    .place
                    .error(format!("the file holds {}, not {element}", file.layout)));
            }
            Layout { element, ..file.layout.clone() }
        }
        (None, Some(element), Some(len)) => Layout {
            element: ElementType::named(element.text()?, &element.place)?,
            shape: vec![len.integer(0..=u64::MAX)?],
        },
        _ => return Err(place.error("a buffer needs either `file`, or `type` and `len`")),
    };
    let expect = table.optional("expect", |item| {
        let file = open(item)?;
        if !layout.element.can_be_stored_as(file.layout.element)
            || file.layout.len() != layout.len()
        {
            let (path, holds) = (item.text()?, &file.layout);
            return Err(item
                .place
                .error(format!("{path} holds {holds}, but `{name}` is {layout}")));
        }
        Ok(file)
    })?;
    let tolerance = table.optional("tolerance", |item| match item.number()? {
        _ if expect.is_none() => Err(item.key_place.error("`tolerance` needs an `expect`")),
        tolerance @ 0.0..f64::INFINITY => Ok(tolerance),
        _ => Err(item.must_be("finite and not negative")),
    })?;
    let on_host = table.optional("on_host", Item::boolean)?.unwrap_or(false);
    let context = table.optional("context", |item| names.contexts.get(item))?;
    let context = on_gpu(table, context.unwrap_or(0), workload)?.or(context);
    let address = table.optional("address", |item| match item.integer(0..=u64::MAX)? {
        address if is_region_start(address) && context_of(address) < workload.contexts.len() => {
            Ok(address)
        }
        _ => Err(item.must_be("an address that `exec --record` could have given")),
    })?;
    let variable = table.optional("variable", |item| {
        Ok(Variable {
            name: item.text()?.into(),
            module: table.optional("module", |it| names.modules.get(it))?,
            is_managed: table.optional("managed", Item::boolean)?.unwrap_or(false),
            keeps_initial_value: file.is_none(),
            place: item.place.clone(),
        })
    })?;
    if let (None, Some(item)) = (&variable, table.get("module").or(table.get("managed"))) {
        return Err(item.key_place.error(format!("`{}` needs a `variable`", item.key)));
    } else if let (true, Some(item)) =
        (is_dynamic, ["file", "expect", "variable"].into_iter().find_map(|it| table.get(it)))
    {
        let cause = format!(
            "`{}` is not for a buffer that `malloc` allocates, as it does `{name}`",
            item.key
        );
        return Err(item.key_place.error(cause));
    }
    let storage = Storage {
        tolerance: tolerance.unwrap_or(0.0),
        context,
        address,
        is_dynamic,
        variable,
        ..Storage::new(name, layout, on_host)
    };
    Ok((storage, Files { place, file, expect }))
}

impl Files<'_> {
    pub fn load(self, storage: &mut Storage) -> Result<(), InputError> {
        let Self { place, file, expect } = self;
        let zeros = || if storage.is_dynamic { Ok(Vec::new()) } else { storage.zeros() };
        let initial = file.map_or_else(zeros, |file| file.read());
        storage.initial = initial.map_err(|error| error.at(place))?;
        storage.expected =
            expect.map(|file| file.read().map_err(|error| error.at(place))).transpose()?;
        Ok(())
    }
}
