//! Binding window functions. Each becomes aggregates over frames.

use std::mem::{replace, take};

use epl::ast::{self, Bound, Call, Exclude, ExprKind, FrameUnit, Operator};
use epl::{Diagnostic, Span};

use super::{Binder, Typed, push_sort_key};
use crate::expr::{Aggregate, AggregateFunction, BuiltIn, Expr, Function, Windowing};
use crate::plan::{Extent, WindowCall};
use crate::planner::{Planned, refuse};
use crate::value::Value;

const MOST_CALLS: usize = 1024;

pub fn looks_ahead(span: Span, what: &str) -> Diagnostic {
    Diagnostic::error(span, format!("{what} needs rows that a stream has not had yet")).help(
        "give the source a window such as `TUMBLE 1 min` or `BATCH 100`, within which all of SQL applies; \
         or write a row pattern, which has NEXT(x)",
    )
}

fn count_of_rows() -> Aggregate {
    Aggregate { function: AggregateFunction::Count, argument: Expr::of(true) }
}

/// Negative before the current row.
fn offset(bound: &Bound, unit: FrameUnit, needs_duration: bool) -> Planned<Option<Value>> {
    let (distance, sign) = match bound {
        Bound::CurrentRow => return Ok(Some(Value::Int(0))),
        Bound::Preceding(None) | Bound::Following(None) => return Ok(None),
        Bound::Preceding(Some(distance)) => (distance, -1),
        Bound::Following(Some(distance)) => (distance, 1),
    };
    Ok(Some(match (&distance.kind, unit) {
        (ExprKind::Duration(duration), FrameUnit::Range) => Value::milliseconds(duration.micros * sign),
        (_, FrameUnit::Range) if needs_duration => {
            return Err(Diagnostic::error(
                distance.span,
                "on a stream, RANGE goes by the event's time, and needs a duration",
            )
            .help("write `RANGE 10 s PRECEDING`, or ROWS to count rows"));
        }
        (ExprKind::Int(count), _) => Value::Int(count * sign),
        (ExprKind::Float(number), FrameUnit::Range) => Value::Float(number * sign as f64),
        _ => {
            return Err(
                Diagnostic::error(distance.span, format!("{unit} takes a whole number")).help("RANGE takes a duration")
            );
        }
    }))
}

impl Binder<'_, '_> {
    pub fn window_with_base(&self, over: &ast::Over) -> Planned<ast::Over> {
        let Some(name) = &over.base else { return Ok(over.clone()) };
        let Some((_, base)) = self.named_windows.iter().find(|(own, _)| own.is(&name.text)) else {
            let error = Diagnostic::error(name.span, format!("there is no window `{}`", name.text))
                .help("name it after WHERE, with `WINDOW w AS (PARTITION BY …)`");
            return Err(error.suggest(&name.text, self.named_windows.iter().map(|(own, _)| &*own.text)));
        };
        let overrides =
            (!over.order_by.is_empty() && !base.order_by.is_empty()) || (over.frame.is_some() && base.frame.is_some());
        if overrides || !over.partition_by.is_empty() {
            return refuse(
                over.span,
                format!("this can only add the ORDER BY or the frame that `{}` lacks", name.text),
            );
        }
        let (order_by, frame) =
            ([&base.order_by[..], &over.order_by].concat(), over.frame.clone().or(base.frame.clone()));
        Ok(ast::Over { base: None, partition_by: base.partition_by.clone(), order_by, frame, span: over.span })
    }

    /// In here a name is a column's only if that has no window function itself.
    pub(super) fn inside_window<T>(&mut self, span: Span, bind: impl FnOnce(&mut Self) -> Planned<T>) -> Planned<T> {
        let outer = replace(
            &mut self.windows,
            Err("a window function cannot stand inside another; put the inner one in a subquery"),
        );
        let (windows, columns) = (outer.map_err(|why| Diagnostic::error(span, why))?, take(&mut self.columns));
        self.columns = columns
            .iter()
            .chain(&self.totals_so_far)
            .filter(|(_, own)| !own.expr.has_window_function())
            .cloned()
            .collect();
        let bound = bind(self);
        (self.windows, self.columns) = (Ok(windows), columns);
        bound
    }

    /// A call that counts the rows of the frame.
    pub(super) fn window(&mut self, over: &ast::Over, span: Span) -> Planned<WindowCall> {
        let over = self.window_with_base(over)?;
        let (mut order, mut descending, is_on_a_stream) = (Vec::new(), Vec::new(), self.is_on_a_stream);
        let partition = self.inside_window(span, |binder| {
            for sort in &over.order_by {
                if is_on_a_stream && sort.descending {
                    return Err(looks_ahead(sort.key.span, "DESC"));
                }
                let written = ast::SortKey { nulls_first: sort.nulls_first && !is_on_a_stream, ..sort.clone() };
                push_sort_key(binder.expr(&sort.key)?, &written, &mut order, &mut descending);
            }
            over.exprs().for_each(|key| binder.warn_of_quoted_field(key));
            binder.exprs(&over.partition_by)
        })?;
        let extent = match &over.frame {
            Some(frame) => self.extent(frame, order.len())?,
            None => Extent { unit: FrameUnit::Range, ..Extent::rows(None, Some(0)) },
        };
        Ok(WindowCall { partition, order, descending, extent, aggregate: count_of_rows(), span })
    }

    fn extent(&self, frame: &ast::Frame, sort_keys: usize) -> Planned<Extent> {
        let &ast::Frame { unit, exclude, span, .. } = frame;
        let (start, end) =
            (offset(&frame.start, unit, self.is_on_a_stream)?, offset(&frame.end, unit, self.is_on_a_stream)?);
        let is_backward = start.iter().zip(&end).any(|(start, end)| start.sort_order(end).is_gt());
        let has_distance = [&start, &end].into_iter().flatten().any(|own| own.as_f64() != Some(0.0));
        if is_backward || frame.start == Bound::Following(None) || frame.end == Bound::Preceding(None) {
            return refuse(span, "this frame ends before it starts");
        } else if !self.is_on_a_stream {
            if unit == FrameUnit::Range && has_distance && sort_keys != 1 {
                return refuse(span, "RANGE with a distance needs an ORDER BY with one key, and its NULLs last");
            }
        } else if matches!(frame.end, Bound::Following(_)) {
            return Err(looks_ahead(span, "FOLLOWING"));
        } else if unit == FrameUnit::Groups || exclude.is_some_and(|own| own != Exclude::CurrentRow) {
            return Err(looks_ahead(span, "a frame that goes by groups of equal rows"));
        } else if unit == FrameUnit::Range && end != Some(Value::Int(0)) {
            return Err(Diagnostic::error(span, "on a stream, RANGE ends at CURRENT ROW")
                .help("EXCLUDE CURRENT ROW leaves that out; for an earlier stretch, subtract the shorter frame's COUNT or SUM from the longer's"));
        }
        Ok(Extent { unit, start, end, exclude })
    }

    pub(super) fn place_window(&mut self, window: WindowCall, aggregate: Aggregate) -> Planned<Expr> {
        let call = WindowCall { aggregate, ..window };
        call.exprs().try_for_each(|expr| self.check_apart(expr, 0, call.span))?;
        let calls = self.windows.as_mut().map_err(|why| Diagnostic::error(call.span, *why))?;
        let number = calls.iter().position(|known| *known == call).unwrap_or(calls.len());
        if number == MOST_CALLS {
            return refuse(call.span, format!("this SELECT has more window functions than the limit of {MOST_CALLS}"));
        }
        calls.extend((number == calls.len()).then_some(call));
        Ok(Expr::Over(number))
    }

    pub(super) fn window_function(
        &mut self,
        call: &Call,
        entry: &BuiltIn,
        how: Windowing,
        span: Span,
    ) -> Planned<Typed> {
        use AggregateFunction as Total;
        let (name, picks) = (entry.name, matches!(how, Windowing::FirstValue | Windowing::LastValue));
        let Some(over) = &call.over else {
            let help = if picks {
                "for an aggregate, write FIRST(x) or LAST(x)"
            } else {
                "write OVER (PARTITION BY key) after it, or OVER () for all rows"
            };
            return Err(Diagnostic::error(span, format!("{name} needs OVER")).help(help));
        };
        if call.distinct || call.filter.is_some() || !call.order_by.is_empty() || (call.ignores_nulls && !picks) {
            return Err(Diagnostic::error(span, format!("{name} takes no DISTINCT, FILTER, IGNORE NULLS or ORDER BY of its own"))
                .help("for the last value that was not NULL, write `LAST(x) OVER (… ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW)`"));
        }
        let arguments = self.inside_window(span, |binder| binder.arguments(entry, &call.args))?;
        if self.is_on_a_stream
            && matches!(how, Windowing::Lead | Windowing::PercentRank | Windowing::CumulativeShare | Windowing::Tile)
        {
            return Err(looks_ahead(span, name));
        }
        let window = self.window(over, span)?;
        let mut place = |function, argument: &Expr, extent: &Extent| {
            self.place_window(
                WindowCall { extent: extent.clone(), ..window.clone() },
                Aggregate { function, argument: argument.clone() },
            )
        };
        let (so_far, all, row) = (&Extent::rows(None, Some(0)), &Extent::rows(None, None), &Expr::of(true));
        let key = &if let [only] = &window.order[..] { only.clone() } else { Expr::List(window.order.clone()) };
        let less_one = |expr: Expr| expr.calculate(Operator::Subtract, Expr::of(1));
        let expr = match how {
            Windowing::RowNumber => place(Total::Count, row, so_far)?,
            Windowing::Rank => place(Total::Rank, key, so_far)?,
            Windowing::DenseRank => place(Total::DenseRank, key, so_far)?,
            Windowing::PercentRank => {
                let (rank, others) = (place(Total::Rank, key, so_far)?, less_one(place(Total::Count, row, all)?));
                Expr::choice(
                    others.clone().compare(Operator::Equal, Expr::of(0)),
                    Expr::of(0.0),
                    less_one(rank).calculate(Operator::Divide, others),
                )
            }
            Windowing::CumulativeShare => {
                let with_equals = place(Total::Count, row, &Extent { unit: FrameUnit::Range, ..so_far.clone() })?;
                with_equals.calculate(Operator::Divide, place(Total::Count, row, all)?)
            }
            Windowing::Tile => Expr::Call(
                Function::Tile,
                vec![place(Total::Count, row, so_far)?, place(Total::Count, row, all)?, arguments[0].expr.clone()],
            ),
            Windowing::FirstValue => place(
                if call.ignores_nulls { Total::First } else { Total::FirstValue },
                &arguments[0].expr,
                &window.extent,
            )?,
            Windowing::LastValue => place(
                if call.ignores_nulls { Total::Last } else { Total::LastValue },
                &arguments[0].expr,
                &window.extent,
            )?,
            Windowing::Lag | Windowing::Lead => {
                let distance = match call.args.get(1) {
                    None => 1,
                    Some(ast::Expr { kind: ExprKind::Int(distance @ 0..), .. }) => *distance,
                    Some(other) => return refuse(other.span, "expected a whole number from 0 up"),
                };
                // Such a frame holds no more rows than it must.
                let extent = &if how == Windowing::Lag {
                    Extent::rows(None, Some(-distance))
                } else {
                    Extent::rows(Some(distance), Some(distance))
                };
                let found = place(Total::LastValue, &arguments[0].expr, extent)?;
                match arguments.get(2) {
                    Some(otherwise) => Expr::choice(
                        place(Total::Count, row, extent)?.compare(Operator::Equal, Expr::of(0)),
                        otherwise.expr.clone(),
                        found,
                    ),
                    None => found,
                }
            }
        };
        let value_type =
            entry.result.or(arguments.first().filter(|_| arguments.len() < 3).and_then(|own| own.value_type));
        Ok(Typed { expr, value_type, is_declared: arguments.first().is_some_and(|own| own.is_declared) })
    }
}
