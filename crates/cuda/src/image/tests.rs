use super::*;

const TEXT: &str = ".version 8.0\n.target sm_80\n.entry k() { ret; ret; ret; ret; ret; ret; }\n";
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;

/// A header of `length` bytes, with each of `fields` at its offset.
fn header(length: usize, fields: &[(usize, &[u8])]) -> Vec<u8> {
    let mut bytes = vec![0; length];
    for (offset, field) in fields {
        bytes[*offset..][..field.len()].copy_from_slice(field);
    }
    bytes
}

fn entry(kind: u8, architecture: u8, flags: u64, data: &[u8]) -> Vec<u8> {
    let payload = match flags & (LZ4 | ZSTD) {
        LZ4 => lz4_flex::block::compress(data),
        ZSTD => {
            ruzstd::encoding::compress_to_vec(data, ruzstd::encoding::CompressionLevel::Fastest)
        }
        _ => data.into(),
    };
    let [packed, padded, unpacked] = [payload.len(), payload.len().next_multiple_of(8), data.len()];
    let fields: [(_, &[u8]); _] = [
        (0, &[kind]),
        (4, &[64]),
        (8, &padded.to_le_bytes()),
        (16, &(packed as u32).to_le_bytes()),
        (28, &[architecture]),
        (40, &flags.to_le_bytes()),
        (56, &unpacked.to_le_bytes()),
        (64, &payload),
    ];
    header(64 + padded, &fields)
}

fn fat_binary(entries: &[Vec<u8>]) -> Vec<u8> {
    let entries = entries.concat();
    let fields: [(_, &[u8]); _] = [
        (0, &fatbin::MAGIC.to_le_bytes()),
        (6, &[16]),
        (8, &entries.len().to_le_bytes()),
        (16, &entries),
    ];
    header(16 + entries.len(), &fields)
}

/// A cubin which says that `k` has 42 registers.
fn cubin() -> Vec<u8> {
    let (names, symbols) = (b"\0k\0.nv.info\0", header(48, &[(24, &[1])]));
    let records = [3, 0x1b, 0xff, 0, 4, 0x2f, 8, 0, 1, 0, 0, 0, 42, 0, 0, 0];
    let mut file = header(
        64,
        &[(0, b"\x7fELF\x02\x01\x01"), (40, &[64]), (58, &[64]), (60, &[4]), (62, &[1])],
    );
    file.resize(128, 0);
    let mut contents = Vec::new();
    for (name, kind, data) in [(0, 3, &names[..]), (0, 2, &symbols), (3, 1, &records)] {
        let [offset, size] = [5 * 64 + contents.len(), data.len()].map(usize::to_le_bytes);
        file.extend(header(
            64,
            &[(0, &[name]), (4, &[kind]), (24, &offset), (32, &size), (40, &[1]), (56, &[24])],
        ));
        contents.extend(data);
    }
    [file, contents].concat()
}

fn images() -> [Vec<u8>; 3] {
    [0, LZ4, ZSTD].map(|flags| {
        fat_binary(&[entry(2, 80, flags, &cubin()), entry(1, 80, flags, TEXT.as_bytes())])
    })
}

#[test]
fn ptx_and_registers_are_read_however_they_are_packed() {
    for image in images() {
        let Ok(Code { ptx, registers }) = read(&[image], 90) else { panic!("it is refused") };
        assert_eq!((ptx, registers["k"]), (vec![TEXT.to_owned()], 42));
    }
    assert!(matches!(
        read(&[fat_binary(&[entry(2, 86, 0, &cubin())])], 90),
        Err(Refusal::NoPtx(Some(86)))
    ));
}

#[test]
fn the_newest_ptx_that_the_chip_can_run_is_chosen() {
    let entries = [(75, 0, "75"), (90, 0, "90"), (90, 0x10_0000, "90a"), (80, 0, "80")];
    let image = [fat_binary(
        &entries.map(|(number, flags, text)| entry(1, number, flags, text.as_bytes())),
    )];
    let chosen = [60, 86, 90, 100].map(|chip| read(&image, chip).ok().unwrap().ptx.concat());
    assert_eq!(chosen, ["75", "80", "90a", "90"]);
}

#[test]
fn an_image_that_is_cut_short_is_refused() {
    for image in images() {
        for length in 4..image.len() {
            assert!(
                matches!(read(&[image[..length].into()], 80), Err(Refusal::Damaged(_))),
                "{length}"
            );
        }
    }
}

#[test]
fn no_damage_makes_the_reader_panic_or_grow() {
    let (mut random, mut refused) = (fastrand::Rng::with_seed(16), 0);
    let images = [&images()[..], &[cubin()]].concat();
    for _ in 0..50_000 {
        let mut image = images[random.usize(..images.len())].clone();
        for _ in 0..random.usize(1..4) {
            let (at, value) =
                (random.usize(4..image.len()), [0, 0xff, random.u8(..)][random.usize(..3)]);
            image.iter_mut().skip(at).take(1 << random.usize(..4)).for_each(|byte| *byte = value);
        }
        match read(&[image], 80) {
            Ok(code) => assert!(code.ptx.concat().len() < 10_000),
            Err(_) => refused += 1,
        }
    }
    assert!((10_000..50_000).contains(&refused), "{refused}");
}
