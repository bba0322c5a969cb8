//! The fat binary: nvcc's container of a file's PTX and cubins.
//!
//! All numbers are little-endian. The container has a magic number (4 bytes), a version (2), the size
//! of its header (2) and the size of its entries (8). Each entry is a header and a padded payload.

use std::borrow::Cow;
use std::io::Read;

use bytemuck::Pod;

pub const MAGIC: u32 = 0xBA55_ED50;
pub const HEADER_BYTES: usize = 16;
const LEAST_ENTRY_HEADER_BYTES: usize = 64;
/// The limit on a fat binary, and on each payload once it is unpacked.
pub const MAX_BYTES: u64 = 1 << 30;
/// LZ4 cannot pack more tightly than this.
const MOST_LZ4_RATIO: u64 = 255;

const PTX: u16 = 1;
const CUBIN: u16 = 2;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
/// The target ends in `a` or `f`.
const ARCHITECTURE_SPECIFIC: u64 = 0x30_0000;

pub struct Entry<'a> {
    pub is_ptx: bool,
    /// Such as 80.
    pub architecture: u32,
    flags: u64,
    payload: &'a [u8],
    packed_bytes: usize,
    unpacked_bytes: u64,
}

pub fn field<T: Pod>(bytes: &[u8], offset: usize) -> Result<T, String> {
    let bytes = bytes.get(offset..offset + size_of::<T>()).ok_or("a header is cut short")?;
    Ok(bytemuck::pod_read_unaligned(bytes))
}

/// The size of the whole fat binary that starts with `header`.
pub fn size(header: &[u8]) -> Result<usize, String> {
    let (header_bytes, entries) = (usize::from(field::<u16>(header, 6)?), field::<u64>(header, 8)?);
    if field::<u32>(header, 0)? != MAGIC {
        Err("it does not start with the magic number".into())
    } else if header_bytes < HEADER_BYTES || entries > MAX_BYTES {
        Err(format!("its header gives the sizes {header_bytes} and {entries}"))
    } else {
        Ok(header_bytes + entries as usize)
    }
}

/// The entries that are PTX or cubins.
pub fn entries(bytes: &[u8]) -> Result<Vec<Entry<'_>>, String> {
    let whole = bytes.get(..size(bytes)?).ok_or("it is cut short")?;
    let (mut rest, mut entries) = (&whole[field::<u16>(bytes, 6)?.into()..], Vec::new());
    while !rest.is_empty() {
        let (header_bytes, payload_bytes) =
            (field::<u32>(rest, 4)? as usize, field::<u64>(rest, 8)?);
        let parts = rest
            .split_at_checked(header_bytes)
            .filter(|_| header_bytes >= LEAST_ENTRY_HEADER_BYTES);
        let (header, after) = parts.ok_or("the size of an entry's header is wrong")?;
        let (payload, after) =
            after.split_at_checked(payload_bytes as usize).ok_or("an entry runs past its end")?;
        let kind = field::<u16>(header, 0)?;
        if kind == PTX || kind == CUBIN {
            entries.push(Entry {
                is_ptx: kind == PTX,
                architecture: field(header, 28)?,
                flags: field(header, 40)?,
                payload,
                packed_bytes: field::<u32>(header, 16)? as usize,
                unpacked_bytes: field(header, 56)?,
            });
        }
        rest = after;
    }
    Ok(entries)
}

impl<'a> Entry<'a> {
    /// Whether the code may use what only its own architecture, or that one's family, has.
    pub fn is_architecture_specific(&self) -> bool {
        self.flags & ARCHITECTURE_SPECIFIC != 0
    }

    pub fn unpack(&self) -> Result<Cow<'a, [u8]>, String> {
        if self.flags & (LZ4 | ZSTD) == 0 {
            return Ok(self.payload.into());
        }
        let packed =
            self.payload.get(..self.packed_bytes).ok_or("a packed entry runs past its end")?;
        let (size, refuse) =
            (self.unpacked_bytes, |cause| format!("an entry cannot be unpacked: {cause}"));
        let mut unpacked = Vec::new();
        if size > MAX_BYTES || self.flags & LZ4 != 0 && size > MOST_LZ4_RATIO * packed.len() as u64
        {
            return Err(refuse(format!("it claims {size} bytes")));
        } else if self.flags & LZ4 != 0 {
            unpacked = lz4_flex::block::decompress(packed, size as usize)
                .map_err(|it| refuse(it.to_string()))?;
        } else {
            let decoder = ruzstd::decoding::StreamingDecoder::new(packed)
                .map_err(|it| refuse(it.to_string()))?;
            decoder
                .take(size + 1)
                .read_to_end(&mut unpacked)
                .map_err(|it| refuse(it.to_string()))?;
        }
        match unpacked.len() as u64 == size {
            true => Ok(unpacked.into()),
            false => Err(refuse(format!("it does not have the {size} bytes that it claims"))),
        }
    }
}
