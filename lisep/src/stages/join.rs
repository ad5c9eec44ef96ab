//! The Join stage: it runs nested loops side by side.
//!
//! A join's state is From's, which finds by itself what an index or a few rows give. For a frame of many new rows with
//! no equality, it leaves a search of frozen copies of the sides. A search can multiply its input, so a batch leaves
//! in pieces of bounded size.

use std::sync::Arc;

use super::clause::{ClauseManager, Onward};
use crate::data::{Batch, ClauseManagerMessage, Frame, FrameKind, Payload, Release, Spares};
use crate::expr::Eval;

const MOST_VALUES_IN_A_PIECE: usize = 1 << 18;

pub struct JoinClauseManager(pub Arc<Spares>);

impl ClauseManager for JoinClauseManager {
    fn handle(&self, message: ClauseManagerMessage, onward: &mut Onward) {
        let mut batch = match message {
            ClauseManagerMessage::Evaluate(Payload::Frames(batch)) if !batch.searches.is_empty() => batch,
            other => return onward.pass(other),
        };
        let (mut piece, mut eval) = (self.0.take(), Eval::default());
        for frame in &batch.frames {
            let FrameKind::Unjoined { search, bounds } = frame.kind else {
                piece.take_frame(frame, &mut batch.values, &mut batch.searches);
                continue;
            };
            if piece.values.len() > MOST_VALUES_IN_A_PIECE {
                (piece.depth, piece.is_deepest, piece.way_back) =
                    (batch.depth, batch.is_deepest, batch.way_back.clone());
                onward.pass_frames(std::mem::replace(&mut piece, self.0.take()));
            }
            let (start, kind) = (piece.values.len(), FrameKind::Release(Release { bounds, ..Release::default() }));
            eval.now = frame.step.time;
            match batch.searches[search].take().map(|search| search(&mut piece.values, &mut eval)) {
                Some(Ok(rows)) => {
                    piece.frames.push(Frame { start, end: piece.values.len(), rows: rows as u32, kind, ..*frame })
                }
                Some(Err(notice)) => batch.notices.push((frame.step, *notice)),
                None => {}
            }
            Batch::charge(&mut batch.troubles, frame.statement, &frame.step, &mut eval);
        }
        std::mem::swap(&mut batch.frames, &mut piece.frames);
        std::mem::swap(&mut batch.values, &mut piece.values);
        self.0.give(piece);
        onward.pass_frames(batch);
    }
}
