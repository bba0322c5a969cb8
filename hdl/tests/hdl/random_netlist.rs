//! Random modules that use every operation and every kind of state and instance.

use std::cell::RefCell;
use std::collections::BTreeSet;

use arbitrary::{Arbitrary, Unstructured};
use warpwright_hdl::*;

const WIDTHS: [usize; 12] = [1, 2, 3, 5, 8, 31, 32, 63, 64, 65, 128, 150];
const MAX_NESTING: usize = 2;

/// Picks one of the values or stores so far, counting back from the newest.
type Pick = u8;

#[derive(Arbitrary, Clone, Debug, PartialEq)]
pub enum Step {
    Constant(u8, u64),
    Unary(u8, Pick, u8),
    Binary(u8, Pick, Pick),
    Mux(Pick, Pick, Pick),
    /// A mux, an And or an Or with a side long enough for the JIT to branch on.
    LongMux(Pick, Pick, Pick),
    Register(u8, u8),
    Memory(u8, u8),
    Next(Pick, Pick),
    Latest(Pick),
    Write(Pick, Pick, Pick),
    Read(Pick, Pick, bool),
    Timer(Pick, Pick),
    Name(Pick),
    /// A register write whose value is driven only when the module ends.
    NextFromWire(Pick),
    When(Pick, [Box<Step>; 2], Option<Box<Step>>),
    Instance(Vec<Step>, Coupling, Pick, Pick),
}

#[derive(Arbitrary, Clone, Copy, Debug, PartialEq)]
pub enum Coupling {
    Inline,
    Gated,
    Registered,
    Remote(u8),
}

#[derive(Clone, Debug, PartialEq)]
pub struct RandomModule {
    pub steps: Vec<Step>,
    /// Names every value. Otherwise most stay where the JIT's scheduler puts them.
    pub name_all: bool,
    /// Builds registered instances inline and links from flip-flops, which must change nothing.
    pub flat: bool,
    /// Lets a model read every value that no step does, so that an export drops none as dead.
    pub exposed: bool,
    pub nesting: usize,
    pub gated: bool,
}

ports! {
    pub struct RandomPorts {
        pub inputs: Vec<In>,
        pub result: Bits,
        pub exposed: Vec<Bits>,
    }
}

impl RandomModule {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let mut bytes = Unstructured::new(bytes);
        let name_all = bytes.ratio(1, 4).unwrap();
        let mut steps = Vec::new();
        while !bytes.is_empty() {
            steps.extend(bytes.arbitrary::<Step>());
        }
        Self { steps, name_all, flat: false, exposed: false, nesting: 0, gated: false }
    }
}

#[derive(Default)]
struct Made {
    values: Vec<Bits>,
    /// Places in `values`.
    read: BTreeSet<usize>,
    regs: Vec<Reg>,
    mems: Vec<(Mem, usize)>,
    late_wires: Vec<Wire>,
    names: usize,
}

struct Maker<'a> {
    module: &'a RandomModule,
    m: &'a Scope,
    made: RefCell<Made>,
}

fn place(count: usize, pick: Pick) -> usize {
    count - 1 - usize::from(pick % 16) % count
}

fn chosen<T: Copy>(items: &[T], pick: Pick) -> T {
    items[place(items.len(), pick)]
}

impl Maker<'_> {
    fn value(&self, pick: Pick) -> Bits {
        let Made { values, read, .. } = &mut *self.made.borrow_mut();
        read.insert(place(values.len(), pick));
        chosen(values, pick)
    }

    fn name(&self) -> String {
        self.made.borrow_mut().names += 1;
        format!("n{}", self.made.borrow().names)
    }

    fn add(&self, value: Bits) {
        if self.module.name_all {
            self.m.name(self.name(), value);
        }
        self.made.borrow_mut().values.push(value);
    }

    /// Mostly small, so that it is often in range.
    fn index(&self, pick: Pick) -> Bits {
        let value = self.value(pick);
        if pick < 200 { value.resize(1 + usize::from(pick / 25)) } else { value }
    }

    fn step(&self, step: &Step, in_when: bool) {
        let width = |choice: u8| WIDTHS[usize::from(choice) % WIDTHS.len()];
        let reg = |pick| chosen(&self.made.borrow().regs, pick);
        let mem = |pick| chosen(&self.made.borrow().mems, pick);
        let bit = |pick: Pick| {
            let bit = self.value(pick).bit(0);
            self.m.rarely(pick.is_multiple_of(3).then_some(bit));
            bit
        };
        match *step {
            Step::Constant(w, value) => self.add(Bits::lit(64, value).resize(width(w))),
            Step::Unary(kind, a, n) => {
                self.add(unary(kind, self.value(a), usize::from(n), width(n)))
            }
            Step::Binary(kind, a, b) => {
                self.add(binary(kind, self.value(a), self.value(b), self.index(b)))
            }
            Step::Mux(c, a, b) => {
                self.add(mux(bit(c), self.value(a), self.value(b).resize(self.value(a).width())))
            }
            Step::LongMux(c, a, b) => {
                let (a, b) = (self.value(a), reg(b).latest().resize(self.value(a).width()));
                let long = (0..8).fold(a, |x, _| (x + b) ^ (x >> 1));
                self.add(match c / 32 {
                    0 => a & long,
                    1 => bit(c) & long.bit(0),
                    2 => bit(c) | long.bit(0),
                    _ => mux(bit(c), long, a),
                });
            }
            Step::Register(w, reset) => {
                let reg = self.m.reg_init(self.name(), width(w), u64::from(reset & 1));
                self.m.by_cases((reset & 2 != 0).then_some(*reg));
                self.m.rarely((reset & 4 != 0).then_some(*reg));
                self.made.borrow_mut().regs.push(reg);
                self.add(*reg);
            }
            Step::Memory(w, depth) => {
                let depth = usize::from(if depth < 240 { 1 + depth % 6 } else { depth - 175 });
                let mem = self.m.mem(self.name(), depth, width(w));
                self.made.borrow_mut().mems.push((mem, width(w)));
            }
            Step::Next(r, a) => reg(r).next(self.value(a).resize(reg(r).width())),
            Step::Latest(r) => self.add(reg(r).latest()),
            Step::Write(s, at, a) => mem(s).0.write(self.index(at), self.value(a).resize(mem(s).1)),
            Step::Read(s, at, true) => self.add(mem(s).0.latest(self.index(at))),
            Step::Read(s, at, false) => self.add(mem(s).0.read(self.index(at))),
            Step::Timer(c, a) if !self.module.gated => {
                let timer = self.m.timer(3);
                when(bit(c) & timer.expired(), || timer.load(self.value(a).resize(3)));
                self.add(if c < 200 { timer.expired() } else { timer.remaining() });
            }
            Step::Name(a) => _ = self.m.name(self.name(), self.value(a)),
            Step::NextFromWire(w) => {
                // A register of its own, as a `latest` of it could close a loop.
                let (late, wire) =
                    (self.m.reg(self.name(), width(w)), self.m.wire(self.name(), width(w)));
                late.next(wire);
                self.made.borrow_mut().late_wires.push(wire);
                self.add(*late);
            }
            Step::When(c, ref taken, ref other) => {
                when(bit(c), || taken.iter().for_each(|step| self.step(step, true)))
                    .otherwise(|| other.iter().for_each(|step| self.step(step, true)));
            }
            Step::Instance(ref steps, coupling, c, a)
                if !in_when && self.module.nesting < MAX_NESTING =>
            {
                self.instance(steps, coupling, bit(c), self.value(a));
            }
            Step::Timer(..) | Step::Instance(..) => {}
        }
    }

    fn instance(&self, steps: &[Step], coupling: Coupling, condition: Bit, value: Bits) {
        let RandomModule { flat, nesting, gated, .. } = *self.module;
        let coupling =
            if gated && coupling != Coupling::Gated { Coupling::Inline } else { coupling };
        let gated = gated || coupling == Coupling::Gated;
        let child =
            RandomModule { steps: steps.to_vec(), nesting: nesting + 1, gated, ..*self.module };
        let (m, name) = (self.m, self.name());
        let delay = |value, stages| (0..stages).fold(value, |value, _| past(value));
        let latency =
            if let Coupling::Remote(stages) = coupling { 1 + u64::from(stages % 3) } else { 0 };
        let ports = match coupling {
            Coupling::Gated => m.gated_instance(name, child, condition),
            Coupling::Registered if !flat => m.registered_instance(name, child),
            Coupling::Remote(_) if !flat => m.remote_instance(name, child, latency),
            _ => m.instance(name, child),
        };
        for input in ports.inputs {
            let value = value.resize(input.width());
            match (latency, flat) {
                (0, _) => input.drive(value),
                (_, true) => input.drive(delay(mux(condition, value, 0), latency)),
                (_, false) => _ = when(condition, || input.send(value)),
            }
        }
        let reset = steps.len();
        self.add(if flat { delay(ports.result ^ reset, latency) ^ reset } else { ports.result });
    }

    fn expose(&self, address: Bits) -> Vec<Bits> {
        let Made { values, read, mems, .. } = self.made.take();
        let is_wanted = |place: &usize| self.module.name_all || !read.contains(place);
        let values = (0..values.len()).filter(is_wanted).map(|place| values[place]);
        let values = values.chain(mems.iter().map(|mem| mem.0.read(address))).enumerate();
        values.map(|(i, value)| self.m.model_output(format!("exposed{i}"), past(value))).collect()
    }
}

fn unary(kind: u8, a: Bits, n: usize, width: usize) -> Bits {
    let low = n % a.width();
    match kind % 6 {
        0 => !a,
        1 => a.count_ones(),
        2 => a.trailing_zeros(),
        3 => a.slice(low, width.min(a.width() - low)),
        4 => a.any(),
        _ => a.resize(width),
    }
}

fn binary(kind: u8, a: Bits, other: Bits, amount: Bits) -> Bits {
    let b = other.resize(a.width());
    match kind % 13 {
        0 => a & b,
        1 => a | b,
        2 => a ^ b,
        3 => a + b,
        4 => a - b,
        5 => a * b,
        6 => a.resize(a.width().min(64)) / b.resize(a.width().min(64)),
        7 => a << amount,
        8 => a >> amount,
        9 => a.eq(b),
        10 => a.lt(b),
        11 => a.shr_signed(amount),
        _ => concat([a, other]).resize((a.width() + other.width()).min(200)),
    }
}

impl Module for RandomModule {
    type Ports = RandomPorts;

    fn build(&self, m: &Scope) -> RandomPorts {
        let inputs = [150, 64, 7, 1].map(|width| m.input(format!("in{width}"), width)).to_vec();
        m.by_cases(inputs[2..].iter().map(|&input| *input));
        let values = inputs.iter().map(|&input| *input).collect();
        let (regs, mems) = (vec![m.reg("first", 8)], vec![(m.mem("words", 3, 70), 70)]);
        let maker =
            Maker { module: self, m, made: Made { values, regs, mems, ..Made::default() }.into() };
        self.steps.iter().for_each(|step| maker.step(step, false));
        let late_wires = std::mem::take(&mut maker.made.borrow_mut().late_wires);
        for (pick, wire) in (0..).zip(late_wires) {
            wire.drive(maker.value(pick).resize(wire.width()));
        }
        let result = m.reg_init("result", 70, self.steps.len() as u64);
        result.next((0..4).fold(Bits::lit(70, 0), |mix, pick| mix ^ maker.value(pick).resize(70)));
        let exposed = if self.exposed { maker.expose(inputs[2].resize(3)) } else { Vec::new() };
        RandomPorts { inputs, result: m.output("result", result), exposed }
    }
}
