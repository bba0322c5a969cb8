//! What a cubin, which is an ELF file, says about its kernels. Its machine code is not read.

use elf::ElfBytes;
use elf::endian::LittleEndian;
use rustc_hash::FxHashMap;

use super::fatbin::{MAX_BYTES, field};

pub const MAGIC: u32 = u32::from_le_bytes(*b"\x7fELF");
pub const HEADER_BYTES: usize = 64;

/// In `.nv.info`, the format of a record that has a payload, and the tag of a register count.
const WITH_PAYLOAD: u8 = 4;
const REGISTER_COUNT: u8 = 0x2F;

/// The size of the file that starts with `header`. A cubin ends with its tables of headers.
pub fn size(header: &[u8]) -> Result<usize, String> {
    let table_end = |start, entry_bytes, count| {
        let [entry_bytes, count] =
            [entry_bytes, count].map(|at| field::<u16>(header, at).map(u64::from));
        Ok::<_, String>(field::<u64>(header, start)?.saturating_add(entry_bytes? * count?))
    };
    match table_end(32, 54, 56)?.max(table_end(40, 58, 60)?) {
        bytes @ ..=MAX_BYTES => Ok(bytes as usize),
        bytes => Err(format!("its cubin claims {bytes} bytes")),
    }
}

fn refuse(cause: elf::ParseError) -> String {
    format!("its cubin cannot be read: {cause}")
}

fn section<'a>(file: &ElfBytes<'a, LittleEndian>, name: &str) -> Result<Option<&'a [u8]>, String> {
    let header = file.section_header_by_name(name).map_err(refuse)?;
    header.map(|it| Ok(file.section_data(&it).map_err(refuse)?.0)).transpose()
}

/// By kernel: its registers for each thread.
pub fn registers(bytes: &[u8]) -> Result<FxHashMap<String, u32>, String> {
    let (file, mut counts) =
        (ElfBytes::minimal_parse(bytes).map_err(refuse)?, FxHashMap::default());
    let Some((mut rest, (symbols, names))) =
        section(&file, ".nv.info")?.zip(file.symbol_table().map_err(refuse)?)
    else {
        return Ok(counts);
    };
    while let &[format, tag, low, high, ref after @ ..] = rest {
        let length =
            if format == WITH_PAYLOAD { u16::from_le_bytes([low, high]).into() } else { 0 };
        let (payload, after) =
            after.split_at_checked(length).ok_or("a record of its cubin runs past its section")?;
        if (format, tag) == (WITH_PAYLOAD, REGISTER_COUNT) {
            let symbol = symbols.get(field::<u32>(payload, 0)? as usize).map_err(refuse)?;
            counts.insert(
                names.get(symbol.st_name as usize).map_err(refuse)?.into(),
                field(payload, 4)?,
            );
        }
        rest = after;
    }
    Ok(counts)
}

/// The PTX that `ptxas -lineinfo` keeps in a cubin, as it does for Triton. A NUL ends each line there.
pub fn embedded_ptx(bytes: &[u8]) -> Result<Option<Vec<u8>>, String> {
    let text = section(&ElfBytes::minimal_parse(bytes).map_err(refuse)?, ".nv_debug_ptx_txt")?;
    Ok(text.map(|text| text.iter().map(|&byte| if byte == 0 { b'\n' } else { byte }).collect()))
}
