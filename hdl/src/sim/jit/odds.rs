//! What is known of a node before the run: how likely it is to be zero, and how much it takes.

use crate::flat::{FlatOp, Program};
use crate::netlist::{NodeId, Operator};

#[derive(Clone, Copy, PartialEq)]
pub enum Odds {
    /// It is nearly always zero.
    Rare,
    /// It is a bit that is nearly always set.
    Usual,
    Unknown,
}

impl Odds {
    /// A condition with these odds seldom has this value.
    pub fn seldom_is(self, value: bool) -> bool {
        self == if value { Self::Rare } else { Self::Usual }
    }

    fn inverse(self) -> Self {
        match self {
            Self::Rare => Self::Usual,
            Self::Usual => Self::Rare,
            Self::Unknown => Self::Unknown,
        }
    }
}

/// Each by node.
pub struct Estimates {
    pub odds: Vec<Odds>,
    /// About how many operations it takes, with all that it is made from.
    pub weights: Vec<usize>,
    /// The first write ahead of which it can be computed.
    pub earliest: Vec<usize>,
}

impl Estimates {
    pub fn of(program: &Program) -> Self {
        let mut this = Self { odds: Vec::new(), weights: Vec::new(), earliest: Vec::new() };
        for (id, node) in program.nodes.iter().enumerate() {
            let seen = match node.op {
                FlatOp::Read { cell, after: after @ 1.. } => program.writes_of[cell][after - 1] + 1,
                _ => 0,
            };
            let args = node.args.iter();
            this.earliest.push(args.clone().fold(seen, |all, &it| this.earliest[it].max(all)));
            this.weights.push(args.fold(1, |sum, &it| this.weights[it].saturating_add(sum)));
            let odds =
                if program.rare.contains(&id) { Odds::Rare } else { this.infer(program, id) };
            this.odds.push(odds);
        }
        this
    }

    fn infer(&self, program: &Program, id: NodeId) -> Odds {
        let node = &program.nodes[id];
        let FlatOp::Pure(operator) = node.op else { return Odds::Unknown };
        let odds = |arg: usize| self.odds[node.args[arg]];
        let mut each = node.args.iter().map(|&arg| self.odds[arg]);
        let rare_if = |is_rare| if is_rare { Odds::Rare } else { Odds::Unknown };
        match operator {
            Operator::Const(value) => rare_if(value == 0),
            Operator::Not if node.width == 1 => odds(0).inverse(),
            Operator::And => rare_if(each.any(|it| it == Odds::Rare)),
            Operator::Or | Operator::Xor | Operator::Concat | Operator::Ne => {
                rare_if(each.all(|it| it == Odds::Rare))
            }
            Operator::Slice { .. } | Operator::Shl | Operator::Shr => {
                rare_if(odds(0) == Odds::Rare)
            }
            Operator::Eq => match program.nodes[node.args[1]].op {
                FlatOp::Pure(Operator::Const(0)) => odds(0).inverse(),
                FlatOp::Pure(Operator::Const(_)) => rare_if(odds(0) == Odds::Rare),
                _ => Odds::Unknown,
            },
            Operator::Mux if odds(0) == Odds::Rare || odds(1) == odds(2) => odds(2),
            _ => Odds::Unknown,
        }
    }
}
