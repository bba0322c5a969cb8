//! A user's text files, and errors that point into them.

use std::fmt;
use std::io::{self, Read};
use std::ops::Range;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Element, Level, Origin, Renderer, Snippet};

use crate::shelf::Shelf;

/// The largest workload, chip or PTX file.
const MAX_TEXT_BYTES: u64 = 64 << 20;

/// A text file, held whole so that errors can quote it. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Source {
    path: Arc<PathBuf>,
    text: Arc<str>,
}

impl Source {
    pub fn new(path: impl Into<PathBuf>, text: &str) -> Self {
        Self { path: Arc::new(path.into()), text: text.trim_start_matches('\u{feff}').into() }
    }

    pub fn read(path: &Path) -> Result<Self, InputError> {
        Self::read_from(Shelf::Disk, path)
    }

    pub fn read_from(shelf: Shelf, path: &Path) -> Result<Self, InputError> {
        let refuse = |cause: &dyn fmt::Display| {
            InputError::new(format!("cannot read {}: {cause}", path.display()))
        };
        let text = shelf
            .open(path)
            .and_then(|file| io::read_to_string(file.take(MAX_TEXT_BYTES + 1)))
            .map_err(|cause| refuse(&cause))?;
        if text.len() as u64 > MAX_TEXT_BYTES {
            return Err(refuse(&format!("the limit is {} MiB", MAX_TEXT_BYTES >> 20)));
        }
        Ok(Self::new(path, &text))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn place(&self, span: Range<usize>) -> Place {
        Place::Text { source: self.clone(), span }
    }
}

/// Where something was written: in a user's text file, or in their program. It displays as
/// `file:line`.
#[derive(Clone, Debug)]
pub enum Place {
    Text { source: Source, span: Range<usize> },
    Call(&'static Location<'static>),
}

impl Place {
    #[track_caller]
    pub fn caller() -> Self {
        Self::Call(Location::caller())
    }

    pub fn error(&self, message: impl Into<String>) -> InputError {
        InputError::new(message).at(self)
    }

    /// Empty for a call.
    pub fn text(&self) -> &str {
        match self {
            Self::Text { source, span } => &source.text[span.clone()],
            Self::Call(_) => "",
        }
    }

    pub fn line(&self) -> usize {
        match self {
            Self::Text { source, span } => 1 + source.text[..span.start].matches('\n').count(),
            Self::Call(location) => location.line() as usize,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text { source, .. } => write!(f, "{}:{}", source.path.display(), self.line()),
            Self::Call(location) => write!(f, "{}:{}", location.file(), self.line()),
        }
    }
}

/// Bad input or usage. It displays with the offending line, when it has one.
#[derive(Clone)]
pub struct InputError {
    message: String,
    place: Option<Place>,
    help: Option<String>,
}

impl InputError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), place: None, help: None }
    }

    /// Points at `place`, unless the error has a more exact place already.
    pub(crate) fn at(mut self, place: &Place) -> Self {
        self.place.get_or_insert_with(|| place.clone());
        self
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// The text that it points at, if its message is about that.
    pub(crate) fn subject(&self) -> Option<&str> {
        let text = self.place.as_ref()?.text();
        self.message.starts_with(&format!("`{text}`")).then_some(text)
    }

    /// Its cause and its place, on one line.
    pub(crate) fn in_brief(&self) -> String {
        self.place
            .as_ref()
            .map_or(self.message.clone(), |place| format!("{place}: {}", self.message))
    }

    /// `name` is not one of the `valid` names of its `kind`; suggests the nearest.
    pub(crate) fn unknown<'a>(
        kind: &str,
        name: &str,
        valid: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let error = Self::new(format!("unknown {kind} `{name}`"));
        let valid: Vec<&str> = valid.into_iter().collect();
        let likeness = |other: &str| strsim::jaro_winkler(name, other);
        match valid.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
            None => error,
            Some(_) if valid.len() <= 12 => error.help(format!("choose from {}", valid.join(", "))),
            Some(nearest) => error.help(format!("the nearest is `{nearest}`")),
        }
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.render(&Renderer::plain()))
    }
}

impl InputError {
    pub(crate) fn in_colour(&self) -> String {
        self.render(&Renderer::styled())
    }

    fn render(&self, renderer: &Renderer) -> String {
        let snippet = self.place.as_ref().map(|place| match place {
            Place::Text { source, span } => Element::from(
                Snippet::source(source.text())
                    .path(source.path.display().to_string())
                    .annotation(AnnotationKind::Primary.span(span.clone())),
            ),
            Place::Call(location) => Origin::path(location.file()).line(place.line()).into(),
        });
        let help = self.help.as_ref().map(|help| Level::HELP.message(help));
        let report = Level::ERROR.primary_title(&self.message).elements(snippet).elements(help);
        renderer.render(&[report])
    }
}

/// As it displays, since that is what `unwrap` and `main` show.
impl fmt::Debug for InputError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for InputError {}
