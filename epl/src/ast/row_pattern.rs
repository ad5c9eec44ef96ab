use super::{Duration, Expr, Name, SortKey, Source};
use crate::Span;

/// `input MATCH_RECOGNIZE (…)`. A variable's name is in capitals, unless it was written in double quotes.
#[derive(Debug, Clone, PartialEq)]
pub struct Recognition {
    pub input: Source,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub measures: Vec<(Expr, Name)>,
    pub rows: RowsPerMatch,
    pub skip: Skip,
    pub pattern: RowPattern,
    pub within: Option<Duration>,
    pub subsets: Vec<(Name, Vec<Name>)>,
    pub definitions: Vec<(Name, Expr)>,
    /// Of the keyword.
    pub span: Span,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum RowsPerMatch {
    #[default]
    One,
    All,
    AllOmittingEmpty,
    AllWithUnmatched,
}

/// Where the search goes on after a match.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Skip {
    #[default]
    PastLastRow,
    ToNextRow,
    ToFirst(Name),
    ToLast(Name),
}

#[derive(Debug, Clone, PartialEq)]
pub struct RowPattern {
    pub kind: RowPatternKind,
    pub span: Span,
}

#[derive(Debug, Clone, PartialEq)]
pub enum RowPatternKind {
    Variable(Name),
    /// `^`
    Start,
    /// `$`
    End,
    /// With no parts it is `()`.
    Sequence(Vec<RowPattern>),
    Choice(Vec<RowPattern>),
    Permute(Vec<RowPattern>),
    /// `{- … -}`
    Excluded(Box<RowPattern>),
    Repeated(Box<RowPattern>, Quantifier),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Quantifier {
    pub fewest: u64,
    pub most: Option<u64>,
    pub is_greedy: bool,
}

impl Recognition {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let keys = self.partition_by.iter().chain(self.order_by.iter().map(|sort| &sort.key));
        let measures = self.measures.iter().map(|(measure, _)| measure);
        keys.chain(measures).chain(self.definitions.iter().map(|(_, condition)| condition)).chain(&self.input.filter)
    }
}

impl RowPattern {
    pub fn parts(&self) -> &[Self] {
        use RowPatternKind::*;
        match &self.kind {
            Variable(_) | Start | End => &[],
            Sequence(parts) | Choice(parts) | Permute(parts) => parts,
            Excluded(inner) | Repeated(inner, _) => std::slice::from_ref(inner),
        }
    }

    /// Itself and all that is inside it, as written.
    pub fn all(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.parts().iter().flat_map(Self::all)).collect()
    }
}
