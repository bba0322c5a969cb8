//! Merges separately compiled files into one, as `nvlink` does with `-rdc=true`.

use rustc_hash::{FxHashMap, FxHashSet};
use warpwright_io::{InputError, Source};

use crate::module::Module;
use crate::tokens::{Kind, Tokens};

/// The text of one file with the functions and variables of all `sources`.
///
/// The first definition of a visible name serves every file. A private name that another file
/// has too gets a suffix, and each file's `.file` numbers are moved past the last file's.
pub fn merge(sources: &[Source]) -> Result<String, InputError> {
    let modules = sources.iter().map(Module::parse).collect::<Result<Vec<_>, _>>()?;
    let definitions = modules.iter().flat_map(|module| &module.definitions);
    let visible: FxHashSet<_> =
        definitions.filter(|it| it.is_visible).map(|it| it.name.text()).collect();
    let newest = modules.iter().max_by_key(|module| module.target);
    let mut merged = newest.map_or("", |it| &it.source.text()[..it.header_end]).to_owned();

    let (mut defined, mut files) = (FxHashSet::default(), 0);
    for (number, module) in modules.iter().enumerate() {
        let (mut renamed, mut repeats) = (FxHashSet::default(), FxHashMap::default());
        for definition in &module.definitions {
            let name = definition.name.text();
            if definition.is_visible && !defined.insert(name) {
                repeats.insert(definition.text.start, definition.text.end);
            } else if !definition.is_visible && (visible.contains(name) || !defined.insert(name)) {
                renamed.insert(name);
            }
        }
        let text = module.source.text().trim_end_matches('\0');
        let mut tokens = Tokens::new(&module.source, module.header_end..text.len());
        let (mut copied, mut before, earlier_files) = (module.header_end, "", files);
        while let token = tokens.take()
            && token.kind != Kind::End
        {
            let is_file = matches!(before, ".file" | ".loc" | "inlined_at");
            before = token.text;
            let (replacement, end) = match (repeats.get(&token.start), token.text.parse::<u32>()) {
                _ if token.start < copied => continue,
                (Some(&end), _) => (String::new(), end),
                (_, Ok(file)) if is_file => {
                    let file = earlier_files + u64::from(file);
                    files = files.max(file + 1);
                    (file.to_string(), token.span().end)
                }
                _ if renamed.contains(token.text) => {
                    (format!("{}$in{number}", token.text), token.span().end)
                }
                _ => continue,
            };
            merged.extend([&text[copied..token.start], &replacement]);
            copied = end;
        }
        merged.extend([&text[copied..], "\n"]);
    }
    Ok(merged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_names_stay_apart_and_a_weak_definition_is_kept_once() {
        let file = |target, rest| {
            let shared =
                ".global .u32 $str; .weak .func f() { ld.u32 %r, [$str]; } .file 1 \"a.cu\"";
            Source::new(
                "a.ptx",
                &format!(".version 8.0 .target {target} .address_size 64\n{shared}\n{rest}"),
            )
        };
        let files = [
            file("sm_70", ".extern .global .u32 x;"),
            file("sm_80", ".visible .global .u32 x; .entry k() { .loc 1 1 1\nld.u32 %r, [$str]; }"),
        ];
        let merged = merge(&files).unwrap();
        assert_eq!(
            Vec::from_iter(merged.lines()),
            [
                ".version 8.0 .target sm_80 .address_size 64",
                ".global .u32 $str; .weak .func f() { ld.u32 %r, [$str]; } .file 1 \"a.cu\"",
                ".extern .global .u32 x;",
                "",
                ".global .u32 $str$in1;  .file 3 \"a.cu\"",
                ".visible .global .u32 x; .entry k() { .loc 3 1 1",
                "ld.u32 %r, [$str$in1]; }",
            ]
        );
    }
}
