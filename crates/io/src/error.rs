//! Errors in user input, with their source location and the nearest valid name.

use std::path::Path;
use std::{fmt, io};

use annotate_snippets::{AnnotationKind, Element, Level, Origin, Renderer, Snippet};

use crate::Place;
use crate::terminal::printable;

/// Names are compared on this many letters only, because the comparison takes quadratic time.
const COMPARED_LETTERS: usize = 200;
const SUGGESTIONS: usize = 4;

/// What kind of thing has gone wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file, an option or an argument is not valid.
    Input,
    /// A kernel has faulted, or the watchdog has reset its context.
    Fault,
    /// The GPU's work can never end.
    Deadlock,
    /// The run has reached its limit of cycles.
    Limit,
}

/// An error in input or usage, or the failure of a running GPU. `Display` quotes the offending line, if there is one.
#[derive(Clone)]
pub struct InputError {
    kind: ErrorKind,
    message: String,
    place: Option<Place>,
    help: Option<String>,
}

impl InputError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Input, message: message.into(), place: None, help: None }
    }

    pub fn of_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// What kind of thing has gone wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Points at `place`, unless the error has a more exact place already.
    pub fn at(mut self, place: &Place) -> Self {
        self.place.get_or_insert_with(|| place.clone());
        self
    }

    /// Drops a place in Rust code, which means nothing to the user of a command.
    pub fn without_rust_place(mut self) -> Self {
        self.place.take_if(|place| matches!(place, Place::Call(_)));
        self
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// The source text that the error points at, if the message starts by quoting that text.
    pub fn subject(&self) -> Option<&str> {
        let text = self.place.as_ref()?.text();
        self.message.starts_with(&format!("`{text}`")).then_some(text)
    }

    /// The error's location and message, on one line.
    pub fn in_brief(&self) -> String {
        self.place
            .as_ref()
            .map_or(self.message.clone(), |place| format!("{place}: {}", self.message))
    }

    /// `name` is not one of the `valid` names of its `kind`; suggests the nearest.
    pub fn unknown<'a>(kind: &str, name: &str, valid: impl IntoIterator<Item = &'a str>) -> Self {
        let error = Self::new(format!("unknown {kind} `{name}`"));
        let valid: Vec<&str> = valid.into_iter().collect();
        match valid.len() {
            0 => error,
            1 => error.help(format!("the only one is `{}`", valid[0])),
            2..=14 => error
                .help(format!("choose from {}", valid.join(", ")))
                .nearest(nearest(name, valid)),
            _ => error.nearest(most_similar(name, valid)),
        }
    }

    /// Suggests the few of the `valid` names that are most like `name`.
    pub fn nearest_of<'a>(self, name: &str, valid: impl IntoIterator<Item = &'a str>) -> Self {
        let mut ranked: Vec<_> = valid.into_iter().map(|it| (similarity(name, it), it)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let names: Vec<_> =
            ranked.iter().take(SUGGESTIONS).map(|it| format!("`{}`", it.1)).collect();
        if names.is_empty() {
            self
        } else {
            self.help(format!("the nearest are {}", names.join(", ")))
        }
    }

    /// Suggests a name, if there is one, ahead of any other help.
    pub fn nearest(mut self, name: Option<impl fmt::Display>) -> Self {
        let Some(name) = name else { return self };
        let rest = self.help.take().map(|help| format!("; {help}")).unwrap_or_default();
        self.help(format!("the nearest is `{name}`{rest}"))
    }

    /// The error for an unreadable file. If the file is missing, suggests the nearest name in its
    /// folder.
    pub fn unreadable(path: &Path, cause: &io::Error) -> Self {
        let error = Self::new(format!("cannot read {}: {cause}", path.display()));
        let (Some(name), io::ErrorKind::NotFound) = (path.file_name(), cause.kind()) else {
            return error;
        };
        let folder = Path::new(".").join(path).with_file_name("").read_dir().into_iter().flatten();
        let mut names: Vec<_> =
            folder.flatten().flat_map(|it| it.file_name().into_string()).collect();
        names.retain(|it| Path::new(it).extension() == path.extension() && **it != *name);
        names.sort_unstable();
        error.nearest(nearest(&name.to_string_lossy(), names.iter().map(String::as_str)))
    }
}

fn similarity(name: &str, other: &str) -> f64 {
    let start = |text: &str| text.chars().take(COMPARED_LETTERS).collect::<String>().to_lowercase();
    strsim::jaro_winkler(&start(name), &start(other))
}

fn most_similar<'a>(name: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    valid.into_iter().max_by(|a, b| similarity(name, a).total_cmp(&similarity(name, b)))
}

/// The valid name that `name` is probably a misspelling of.
pub fn nearest<'a>(name: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    most_similar(name, valid).filter(|other| similarity(name, other) > 0.8)
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.render(&Renderer::plain()))
    }
}

impl InputError {
    pub fn in_colour(&self) -> String {
        self.render(&Renderer::styled())
    }

    fn render(&self, renderer: &Renderer) -> String {
        let snippet = self.place.as_ref().map(|place| match place {
            Place::Text { source, span } => Element::from(
                Snippet::source(source.text())
                    .path(printable(&source.path.to_string_lossy()))
                    .annotation(AnnotationKind::Primary.span(span.clone())),
            ),
            Place::Call(location) => Origin::path(location.file()).line(place.line()).into(),
        });
        let help = self.help.as_ref().map(|help| Level::HELP.message(printable(help)));
        let report =
            Level::ERROR.primary_title(printable(&self.message)).elements(snippet).elements(help);
        // The renderer has replaced the escape characters of a quoted line, but not every control
        // character. The escape characters that remain are its own colours.
        renderer.render(&[report]).split('\x1b').map(printable).collect::<Vec<_>>().join("\x1b")
    }
}

/// The same as `Display`, because `unwrap` and `main` show the `Debug` form.
impl fmt::Debug for InputError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for InputError {}
