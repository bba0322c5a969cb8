//! From a design to its domains: state at reset, compiled code, links and traced signals.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::domain::{Code, LAST_BIT, Link, Part, Stepper, Watch, part_bit};
use super::follow::{Follower, Indices};
use super::{Direction, Domain, Engine, NEVER, Options, Traced, jit, reference};
use crate::Design;
use crate::cone::formal_signals;
use crate::flat::{Island, Reset, Variant, words_for};
use crate::netlist::{Op, Role, Signal};

pub struct Assembly<'a> {
    design: &'a Design,
    options: &'a Options,
    /// Compiled code, by module, variant and engine.
    code: FxHashMap<(usize, Variant, Engine), Arc<Code>>,
    indices: FxHashMap<usize, Option<Arc<Indices>>>,
    formal_signals: FxHashMap<usize, Vec<bool>>,
    pub domains: Vec<Domain>,
    pub traced: Vec<Traced>,
    pub lookahead: u64,
}

/// Whether `pattern`'s dotted names appear consecutively in `path`. A name without a number matches
/// any number: `sm` matches `sm0` and `sm1`.
pub fn selects(pattern: &str, path: &str) -> bool {
    let [wanted, names] = [pattern, path].map(|it| it.split('.').collect::<Vec<_>>());
    let is_it = |(wanted, name): (&&str, &&str)| {
        wanted == name || *wanted == name.trim_end_matches(|it: char| it.is_ascii_digit())
    };
    names.windows(wanted.len()).any(|run| wanted.iter().zip(run).all(is_it))
}

pub fn draw(seed: u64, path: &str, cell: usize, count: usize) -> u64 {
    FxBuildHasher.hash_one((seed, path, cell)) % count.max(1) as u64
}

impl Domain {
    /// Draws the picked indices again, as assembling the domain with `seed` would.
    pub(crate) fn draw_indices(&mut self, seed: u64) {
        for Part { island, base, path, .. } in &self.parts {
            for (index, cell) in island.cells.iter().enumerate() {
                if let Reset::DrawnBelow(count) = cell.reset {
                    self.state[base + cell.offset] = draw(seed, path, index, count);
                }
            }
        }
    }
}

impl<'a> Assembly<'a> {
    pub fn of(design: &'a Design, options: &'a Options) -> Self {
        let (code, indices, formal_signals, domains, traced) = Default::default();
        let mut assembly = Self {
            design,
            options,
            code,
            indices,
            formal_signals,
            domains,
            traced,
            lookahead: NEVER,
        };
        assembly.domain(&design.top, design.name.clone(), None);
        assembly.put_idle_domains_to_sleep();
        let parts = assembly.domains.iter_mut().flat_map(|domain| &mut domain.parts);
        let followers: Vec<_> = parts.filter_map(|part| part.follower.as_mut()).collect();
        let count = followers.len();
        followers.into_iter().for_each(|follower| follower.share_memory(count));
        assembly
    }

    /// A remote instance that a step from reset would not change needs no step, and so no code, until
    /// something reaches it.
    fn put_idle_domains_to_sleep(&mut self) {
        let mut known = FxHashMap::default();
        for domain in self.domains.iter_mut().skip(1).filter(|_| !self.options.check) {
            let is_unchanged = |stepper: &Stepper| {
                let mut state = domain.state.clone();
                reference::step(stepper.code.program(), &mut state[stepper.base as usize..], 0);
                state == domain.state
            };
            let module = domain.parts[0].island.frames[0].module;
            if !domain.steppers.iter().any(|it| it.is_observed)
                && *known.entry(module).or_insert_with(|| domain.steppers.iter().all(is_unchanged))
            {
                (domain.awake, domain.alarm) = (0, NEVER);
                domain.steppers.iter_mut().for_each(|it| it.deadline = NEVER);
            }
        }
    }

    fn domain(&mut self, island: &Arc<Island>, path: String, uplink: Option<Link>) {
        self.domains.push(Domain {
            now: 0,
            awake: 0,
            changed: 0,
            alarm: 0,
            steppers: Vec::new(),
            state: vec![0; island.words],
            parts: Vec::new(),
            uplink,
            inbox: Default::default(),
            outbox: Vec::new(),
            changes: Vec::new(),
            failure: None,
            modules: self.design.modules.clone(),
        });
        self.part(self.domains.len() - 1, island, path, 0, None);
    }

    fn part(
        &mut self,
        domain: usize,
        island: &Arc<Island>,
        path: String,
        base: usize,
        parent: Option<usize>,
    ) -> usize {
        self.reset(domain, island, &path, base);
        let watches = self.watches(island, &path, base);
        let (checked, followed) = (self.options.check, self.options.check && self.options.follow);
        let variant = Variant { checked, followed, traced: !watches.is_empty() };
        let follower = followed.then(|| self.follower(domain, island, &path, base)).flatten();
        let (is_observed, index) =
            (variant.traced || follower.is_some(), self.domains[domain].parts.len());
        let stepper = Stepper {
            code: self.code(island, variant, self.options.engine),
            base: u32::try_from(base).expect("a domain's state is under 32 GiB"),
            is_observed,
            needs_more: is_observed || index >= LAST_BIT,
            // The caller may set a timer before the first cycle.
            deadline: 0,
        };
        self.domains[domain].steppers.push(stepper);
        let part = Part {
            base,
            parent,
            children: Vec::new(),
            timers: island.timers.iter().map(|&cell| base + island.cells[cell].offset).collect(),
            watches,
            links: Vec::new(),
            island: island.clone(),
            path: path.clone(),
            follower,
        };
        self.domains[domain].parts.push(part);
        self.domains[domain].awake |= part_bit(index);

        for child in &island.children {
            let (path, base) = (format!("{path}{}", child.path), base + child.offset);
            let child = self.part(domain, &child.island, path, base, Some(index));
            self.domains[domain].parts[index].children.push(child);
        }
        for remote in &island.remotes {
            let ends = |&(near, far): &(usize, usize)| {
                let near = &island.cells[near];
                (base + near.offset, remote.island.cells[far].offset, near.width)
            };
            let down = Link::words_of(remote.inputs.iter().map(ends));
            let up = remote.outputs.iter().map(ends).map(|(near, far, width)| (far, near, width));
            let latency = remote.latency;
            let downlink = Link { domain: self.domains.len(), part: 0, latency, words: down };
            let uplink = Link { domain, part: index, latency, words: Link::words_of(up) };
            self.domains[domain].parts[index].links.push(downlink);
            self.lookahead = self.lookahead.min(latency);
            self.domain(&remote.island, format!("{path}{}", remote.path), Some(uplink));
        }
        index
    }

    fn reset(&mut self, domain: usize, island: &Island, path: &str, base: usize) {
        for (index, cell) in island.cells.iter().enumerate() {
            self.domains[domain].state[base + cell.offset] = match cell.reset {
                Reset::To(0) => continue,
                Reset::To(value) => value,
                Reset::DrawnBelow(count) => draw(self.options.seed, path, index, count),
            };
        }
    }

    fn follower(
        &mut self,
        domain: usize,
        island: &Arc<Island>,
        path: &str,
        base: usize,
    ) -> Option<Box<Follower>> {
        let (module, design) = (island.frames[0].module, self.design);
        if !self.indices.contains_key(&module) {
            // Replays take many steps, so they are compiled whatever the run's own engine is.
            let variant = Variant { checked: true, followed: true, traced: false };
            let indices =
                Indices::of(island, &design.modules, || self.code(island, variant, Engine::Jit));
            self.indices.insert(module, indices.map(Arc::new));
        }
        let mut follower = Follower::new(self.indices[&module].clone()?, self.options.seed);
        let picked = self.options.repeats.as_ref().and_then(|failure| failure.picked.as_ref());
        if let Some(picked) = picked.filter(|it| it.path == path) {
            for &(cell, value) in &picked.values {
                self.domains[domain].state[base + island.cells[cell].offset] = value;
            }
            follower.stop(0);
        }
        Some(follower.into())
    }

    fn code(&mut self, island: &Island, variant: Variant, engine: Engine) -> Arc<Code> {
        let compile = || {
            let program = island.program(variant);
            let Options { specialise_at_once, compiles_in_background, .. } = *self.options;
            let policy = jit::Policy {
                specialise_after: if specialise_at_once { 0 } else { jit::SPECIALISE_AFTER },
                is_in_background: compiles_in_background && !specialise_at_once,
            };
            Arc::new(match engine {
                Engine::Jit => {
                    let compiled = jit::Compiled::new(program, policy);
                    // The caller compiles the top module meanwhile, in its first step.
                    if !std::ptr::eq(island, &*self.design.top) {
                        compiled.prepare();
                    }
                    Code::Jit(compiled)
                }
                Engine::Reference => Code::Reference(program),
            })
        };
        self.code.entry((island.frames[0].module, variant, engine)).or_insert_with(compile).clone()
    }

    fn watches(&mut self, island: &Island, path: &str, base: usize) -> Vec<Watch> {
        let mut watches = Vec::new();
        for frame in &island.frames {
            let scope = format!("{path}{}", frame.path);
            let (def, patterns) = (&self.design.modules[frame.module], &self.options.trace);
            let is_traced = |scope: &str| patterns.iter().any(|pattern| selects(pattern, scope));
            let is_whole = is_traced(&scope);
            // A verdict's scope is its property, which may be traced alone.
            let is_wanted = |it: &Signal| {
                let property =
                    it.name.rsplit_once('.').filter(|_| matches!(it.role, Role::Verdict { .. }));
                is_whole || property.is_some_and(|it| is_traced(&format!("{scope}.{}", it.0)))
            };
            if patterns.is_empty() || !def.signals.iter().any(is_wanted) {
                continue;
            }
            let formal =
                self.formal_signals.entry(frame.module).or_insert_with(|| formal_signals(def));
            for ((signal, &probe), &is_formal) in
                def.signals.iter().zip(&frame.probes).zip(&*formal).filter(|it| is_wanted(it.0.0))
            {
                let first_word = self.traced.last().map_or(0, |traced| traced.words().end);
                let (shape, offset) = (def.nodes[signal.node].shape, island.cells[probe].offset);
                let watch = |i| Watch { offset: base + offset + i, word: first_word + i, last: 0 };
                watches.extend((0..words_for(shape.width)).map(watch));
                // Imported logic that was flattened keeps its instance path in its dotted name.
                let path = format!("{scope}.{}", signal.name);
                let (scope, name) = path.rsplit_once('.').expect("it has a dot");
                let (scope, name) = (scope.into(), name.into());
                self.traced.push(Traced {
                    scope,
                    name,
                    shape,
                    role: signal.role,
                    direction: match (signal.role, def.nodes[signal.node].op) {
                        (Role::Port, Op::Input | Op::ModelInput) => Some(Direction::Input),
                        (Role::Port, _) => Some(Direction::Output),
                        _ => None,
                    },
                    is_formal: is_formal && !matches!(signal.role, Role::Verdict { .. }),
                    first_word,
                });
            }
        }
        watches
    }
}
