//! The files that `--props` names.

use std::path::PathBuf;

use warpwright_hdl::bind::{BoundUnit, Monitor};
use warpwright_hdl::{BuildErrors, Design, Scope};
use warpwright_io::{InputError, Source};

use crate::elaborate::elaborate;
use crate::preprocess::Preprocessor;
use crate::syntax::{Item, Module, Text};
use crate::token::Token;
use crate::{Assumptions, Cursor, Result, claims};

/// Parsing and elaboration recurse as deep as the text nests.
const STACK_BYTES: usize = 256 << 20;

/// Files of assertions, which share their modules and macros.
pub struct PropertyFiles {
    pub(crate) text: Text,
    /// The files, and those that they include.
    pub sources: Vec<Source>,
}

struct Bound<'a> {
    text: &'a Text,
    assumptions: Assumptions,
    is_own_proof: bool,
}

pub(crate) struct Unbound(pub InputError);

impl From<BuildErrors> for Unbound {
    fn from(errors: BuildErrors) -> Self {
        Self(InputError::new(format!("the assertions do not build:\n{errors}")))
    }
}

impl Monitor for Bound<'_> {
    type Error = Unbound;

    fn is_bound_to(&self, unit: &str) -> bool {
        self.text.binds.iter().any(|it| it.unit.name() == unit)
    }

    fn is_own_proof(&self) -> bool {
        self.is_own_proof
    }

    fn build(&self, m: &Scope, unit: &mut BoundUnit) -> std::result::Result<(), Unbound> {
        let (statements, has_free_variables) = elaborate(m, unit, self.text).map_err(Unbound)?;
        claims::state(m, unit, &statements, self.assumptions, has_free_variables);
        Ok(())
    }
}

impl Bound<'_> {
    fn add_to(&self, design: &Design) -> Result<Design> {
        on_a_deep_stack(|| design.with_monitor(self).map_err(|it| it.0))
    }
}

fn on_a_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let thread =
            thread.map_err(|cause| InputError::new(format!("cannot start a thread: {cause}")))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl Text {
    pub fn module(&self, name: &Token) -> Result<&Module> {
        let known = self.modules.iter().map(|it| it.name.name());
        let module = self.modules.iter().find(|it| it.name.name() == name.name());
        module.ok_or_else(|| InputError::unknown("module", name.name(), known).at(&name.place))
    }
}

fn instantiated<'a>(item: &'a Item, names: &mut Vec<&'a Token>) {
    match item {
        Item::Instance(instance) => names.push(&instance.module),
        Item::Block(_, items) => items.iter().for_each(|it| instantiated(it, names)),
        Item::For(_, body) => instantiated(body, names),
        Item::If(_, arms) => arms.iter().for_each(|it| instantiated(it, names)),
        _ => {}
    }
}

impl PropertyFiles {
    /// `defines` are macros, as `NAME` or `NAME=VALUE`. Each `bind` must name one of `units`.
    pub fn new(
        files: Vec<Source>,
        include_folders: &[PathBuf],
        defines: &[String],
        units: &[&str],
    ) -> Result<Self> {
        on_a_deep_stack(|| {
            let (mut preprocessor, mut text) =
                (Preprocessor::new(include_folders, defines), Text::default());
            for file in &files {
                Cursor::new(&preprocessor.file(file.clone())?).file(&mut text)?;
            }
            for (at, Module { name, .. }) in text.modules.iter().enumerate() {
                if text.modules[..at].iter().any(|it| it.name.name() == name.name()) {
                    return Err(name.error(format!("two modules are called `{}`", name.name())));
                }
            }
            for bind in &text.binds {
                text.module(&bind.instance.module)?;
                if !units.contains(&bind.unit.name()) {
                    return Err(InputError::unknown(
                        "unit",
                        bind.unit.name(),
                        units.iter().copied(),
                    )
                    .at(&bind.unit.place));
                }
            }
            if text.binds.is_empty() {
                let place = text
                    .modules
                    .first()
                    .map_or_else(|| files[0].place(0..0), |it| it.name.place.clone());
                let module = text.modules.first().map_or("my_rules", |it| it.name.name());
                let error = place.error("no `bind` says which unit these assertions are about");
                return Err(
                    error.help(format!("add a line such as `bind arbiter {module} rules (.*);`"))
                );
            }
            Ok(Self { text, sources: preprocessor.sources })
        })
    }

    /// The name of the unit in each `bind`.
    pub fn bound_units(&self) -> impl Iterator<Item = &Token> {
        self.text.binds.iter().map(|it| &it.unit)
    }

    /// The name of each module that no `bind` leads to.
    pub fn unbound_modules(&self) -> impl Iterator<Item = &Token> {
        let mut used: Vec<_> = self.text.binds.iter().map(|it| &it.instance.module).collect();
        let mut unbound: Vec<_> = self.text.modules.iter().collect();
        while let Some(name) = used.pop() {
            for module in unbound.extract_if(.., |it| it.name.name() == name.name()) {
                module.items.iter().for_each(|it| instantiated(it, &mut used));
            }
        }
        unbound.into_iter().map(|it| &it.name)
    }

    /// `design`, with the assertions in each instance of their units.
    pub fn bind(&self, design: &Design, assumptions: Assumptions) -> Result<Design> {
        Bound { text: &self.text, assumptions, is_own_proof: false }.add_to(design)
    }

    /// As [`Self::bind`], for files that are part of the design's own proof. Only a prover evaluates them.
    pub fn bind_as_own_proof(&self, design: &Design) -> Result<Design> {
        Bound { text: &self.text, assumptions: Assumptions::Checked, is_own_proof: true }
            .add_to(design)
    }
}
