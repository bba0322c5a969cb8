//! The files of a user's design, and their copies for Yosys.

use std::ops::Range;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;
use warpwright_io::{InputError, Place, Source};
use warpwright_rtl::replacement::Replaceable;

use crate::process::Folder;
use crate::text::{self, Token, tokens};

/// The most files that a design may have, with those that it includes.
const MAX_FILES: usize = 4096;

/// What the command line says about Verilog, besides the policies.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct VerilogOptions {
    /// Folders in which `` `include`` looks, after the including file's own.
    pub include_folders: Vec<PathBuf>,
    /// Macros, as `NAME` or `NAME=VALUE`.
    pub defines: Vec<String>,
    /// Files that are read first, in this order.
    pub sources: Vec<PathBuf>,
    /// Modules to take as a file's top.
    pub tops: Vec<String>,
    /// Units, each with the file that stands in for it and that file's parameters.
    pub units: Vec<(Replaceable, String)>,
    /// Files of assertions that are bound to units.
    pub properties: Vec<PathBuf>,
}

/// A main file, the other sources, and the files that they name under any condition.
pub struct Files {
    /// The main file and what it names come first.
    all: Vec<Source>,
    /// How many of `all` those are.
    own: usize,
    /// The files to read, in order, by their place in `all`.
    pub listed: Vec<usize>,
    pub options: VerilogOptions,
    checking_macros: FxHashSet<String>,
}

impl Files {
    /// A named file that cannot be read is left out: Yosys reports it, if it is needed.
    pub fn read(main: Source, options: &VerilogOptions) -> Result<Self, InputError> {
        if let Some(folder) = options.include_folders.iter().find(|it| !it.is_dir()) {
            return Err(InputError::new(format!(
                "-I names {}, which is no folder",
                folder.display()
            )));
        }
        let (all, listed, checking_macros) = Default::default();
        let mut files = Self { all, own: 0, listed, options: options.clone(), checking_macros };
        files.add(main)?;
        files.own = files.all.len();
        for path in &options.sources {
            let index = files.index_of(path).map_or_else(|| files.add(Source::read(path)?), Ok)?;
            if !files.listed.contains(&index) {
                files.listed.push(index);
            }
        }
        if !files.listed.contains(&0) {
            files.listed.push(0);
        }
        files.checking_macros = text::checking_macros(files.all.iter().map(Source::text));
        Ok(files)
    }

    fn index_of(&self, path: &Path) -> Option<usize> {
        let path = path.canonicalize().ok()?;
        self.all.iter().position(|it| it.path().canonicalize().is_ok_and(|it| it == path))
    }

    /// Adds a file and those that it names, and returns its index.
    fn add(&mut self, source: Source) -> Result<usize, InputError> {
        let (first, mut next) = (self.all.len(), self.all.len());
        self.all.push(source);
        while let Some(file) = self.all.get(next).cloned() {
            for (_, path) in self.named_in(&file, file.text()) {
                if self.index_of(&path).is_none() {
                    self.all.extend(Source::read(&path));
                }
            }
            if self.all.len() > MAX_FILES {
                return Err(InputError::new(format!("a design has at most {MAX_FILES} files")));
            }
            next += 1;
        }
        Ok(first)
    }

    /// Where `text`, which stands for `file`, names an included file or a memory image, and its path.
    fn named_in(&self, file: &Source, text: &str) -> Vec<(Range<usize>, PathBuf)> {
        let tokens = tokens(text);
        let word = |index: usize| tokens.get(index).map_or("", |it| &text[it.1.clone()]);
        let names = (0..tokens.len()).filter_map(|index| match word(index) {
            "`include" => Some(index + 1),
            "$readmemh" | "$readmemb" => Some(index + 2),
            _ => None,
        });
        let named = names.filter_map(|index| {
            Some((tokens.get(index)?.1.clone(), self.find(file, word(index))?))
        });
        let mut named: Vec<_> = named.collect();
        // A memory image's name may be a parameter's value.
        if text.contains("$readmem") {
            let others = tokens.iter().filter(|it| {
                it.0 == Some(Token::Text) && named.iter().all(|known| known.0 != it.1)
            });
            let others: Vec<_> = others
                .filter_map(|it| Some((it.1.clone(), self.find(file, &text[it.1.clone()])?)))
                .collect();
            named.extend(others);
            named.sort_by_key(|it| it.0.start);
        }
        named
    }

    /// The file that a string or a macro in `file` names.
    fn find(&self, file: &Source, given: &str) -> Option<PathBuf> {
        let mut macros = self.all.iter().flat_map(|it| text::definitions(it.text()));
        let defined = given.strip_prefix('`').and_then(|name| {
            let mut defines = self.options.defines.iter().filter_map(|it| it.split_once('='));
            defines.find(|it| it.0 == name).or_else(|| macros.find(|it| it.0 == name))
        });
        let name = defined.map_or(given, |it| it.1).trim().trim_matches('"');
        let beside = [self.main(), file].map(|it| it.path().with_file_name(name));
        let mut paths =
            beside.into_iter().chain(self.options.include_folders.iter().map(|it| it.join(name)));
        paths.find(|it| it.is_file())
    }

    /// The index of the file that `` `include given`` names in file number `from`.
    pub fn included(&self, from: usize, given: &str) -> Option<usize> {
        self.index_of(&self.find(&self.all[from], given)?)
    }

    pub fn all(&self) -> &[Source] {
        &self.all
    }

    pub fn main(&self) -> &Source {
        &self.all[0]
    }

    /// Whether file number `index` is the main file, or one that it includes.
    pub fn is_own(&self, index: usize) -> bool {
        index < self.own
    }

    pub fn is_system_verilog(&self, index: usize) -> bool {
        self.all[index].path().extension().is_some_and(|it| it.eq_ignore_ascii_case("sv"))
    }

    /// What Yosys calls file number `index`.
    pub fn name(index: usize) -> String {
        format!("file{index}.hdl")
    }

    /// The file that Yosys calls `name`.
    pub fn named(&self, name: &str) -> Option<&Source> {
        self.all.get(
            name.rsplit('/')
                .next()?
                .strip_prefix("file")?
                .strip_suffix(".hdl")?
                .parse::<usize>()
                .ok()?,
        )
    }

    /// A message of Yosys's, with the user's names for the files.
    pub fn in_users_terms(&self, message: &str) -> String {
        let rename = |text: String, (index, file): (usize, &Source)| {
            text.replace(&Self::name(index), &file.path().to_string_lossy())
        };
        self.all.iter().enumerate().fold(message.into(), rename)
    }

    /// Copies each file to `folder`. `edit` changes a text, and keeps its lines.
    pub fn copy_to(
        &self,
        folder: &Folder,
        edit: impl Fn(&Source) -> String,
    ) -> Result<(), InputError> {
        for (index, file) in self.all.iter().enumerate() {
            let mut text = edit(file);
            for (span, path) in self.named_in(file, &text).into_iter().rev() {
                if let Some(named) = self.index_of(&path) {
                    text.replace_range(span, &format!("\"{}\"", Self::name(named)));
                }
            }
            folder.write(&Self::name(index), &text)?;
        }
        Ok(())
    }

    /// Each `assert`, `assume`, `cover` and `restrict`, and each use of a macro that holds one.
    pub fn statements(&self) -> Vec<Place> {
        self.statements_of(self.all.len())
    }

    /// Those of them that are in the main file or in what it includes.
    pub fn own_statements(&self) -> Vec<Place> {
        self.statements_of(self.own)
    }

    fn statements_of(&self, files: usize) -> Vec<Place> {
        let of_file = |it: &Source| {
            Vec::from_iter(self.statements_in(it.text()).into_iter().map(|at| it.place(at)))
        };
        self.all[..files].iter().flat_map(of_file).collect()
    }

    /// The keyword, or the macro with its arguments, of each statement in a text.
    pub fn statements_in(&self, text: &str) -> Vec<Range<usize>> {
        text::statements(text, &self.checking_macros)
    }

    /// Whether some of the text may be only for checking.
    pub fn has_guards(&self) -> bool {
        let guards = ["FORMAL", "SYNTHESIS", "translate_off"];
        self.all.iter().any(|file| guards.iter().any(|guard| file.text().contains(guard)))
    }

    /// The line that Yosys means by `file0.hdl:12` or `file1.hdl:12.5-14.8`. Of several, the shortest
    /// range is the innermost.
    pub fn innermost_place(&self, text: &str) -> Option<Place> {
        let number =
            |text: &str| text.split(|it: char| !it.is_ascii_digit()).next()?.parse::<usize>().ok();
        let ranges = text.match_indices(':').filter_map(|(colon, _)| {
            let (before, range) = (&text[..colon], text[colon + 1..].split(['|', ' ']).next()?);
            let (source, first) =
                (self.named(before.rsplit(['|', ' ', '$', '(', '\n']).next()?)?, number(range)?);
            let last = range.split_once('-').and_then(|it| number(it.1)).unwrap_or(first);
            Some((last.saturating_sub(first), first, line_of(source, first)?))
        });
        ranges.min_by_key(|&(lines, first, _)| (lines, first)).map(|it| it.2)
    }
}

/// The text of a line, counted from 1.
pub fn line_of(source: &Source, line: usize) -> Option<Place> {
    let mut lines = source.text().split_inclusive('\n');
    let start: usize = lines.by_ref().take(line.checked_sub(1)?).map(str::len).sum();
    let text = lines.next()?.trim_end();
    Some(source.place(start + text.len() - text.trim_start().len()..start + text.len()))
}
