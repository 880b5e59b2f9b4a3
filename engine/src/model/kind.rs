//! The kinds of study, which differ in how their points were chosen, and so in what their results can answer.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::history::{History, HistoryOutline, Tracking};
use super::search::Searches;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredKind", into = "StoredKind")]
pub enum StudyKind {
    /// The points are the combinations of the axes.
    Matrix,
    /// Searches chose the points, a round at a time.
    Search(Arc<Searches>),
    /// The matrix was measured at several commits, a round at a time.
    History(Arc<HistoryOutline>),
}

impl StudyKind {
    pub fn is_matrix(&self) -> bool {
        matches!(self, Self::Matrix)
    }

    pub fn is_search(&self) -> bool {
        matches!(self, Self::Search(_))
    }

    pub fn searches(&self) -> Option<&Searches> {
        match self {
            Self::Search(searches) => Some(searches),
            Self::Matrix | Self::History(_) => None,
        }
    }

    /// The history, if `track` measured it.
    pub fn tracked(&self) -> Option<(&History, &Tracking)> {
        let Self::History(outline) = self else { return None };
        Some((&outline.history, outline.history.tracking()?))
    }

    /// How many repeats each point has, where rounds have decided that.
    pub fn repeats(&self) -> &[u32] {
        match self {
            Self::Matrix => &[],
            Self::Search(searches) => &searches.repeats,
            Self::History(outline) => &outline.repeats,
        }
    }
}

/// A kind is stored as a field of its own name among the question's, and a matrix as none.
#[derive(Default, Serialize, Deserialize)]
struct StoredKind {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    search: Option<Arc<Searches>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    history: Option<Arc<HistoryOutline>>,
}

impl From<StoredKind> for StudyKind {
    fn from(stored: StoredKind) -> Self {
        stored.search.map(Self::Search).or(stored.history.map(Self::History)).unwrap_or(Self::Matrix)
    }
}

impl From<StudyKind> for StoredKind {
    fn from(kind: StudyKind) -> Self {
        match kind {
            StudyKind::Matrix => Self::default(),
            StudyKind::Search(searches) => Self { search: Some(searches), ..Self::default() },
            StudyKind::History(outline) => Self { history: Some(outline), ..Self::default() },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::model::dataset::Question;

    #[test]
    fn a_question_is_stored_as_earlier_releases_stored_it() {
        let mut stored = json!(Question::default());
        assert!(stored.get("search").is_none() && stored.get("kind").is_none());
        assert!(serde_json::from_value::<Question>(stored.clone()).unwrap().kind.is_matrix());

        stored["search"] = json!({ "axes": [], "metric": "time", "each": [], "repeats": [3, 1] });
        let question: Question = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(question.kind.searches().unwrap().repeats, [3, 1]);
        assert_eq!(json!(question), stored);

        // A damaged search must not pass for a matrix.
        stored["search"] = json!({ "axes": 1 });
        assert!(serde_json::from_value::<Question>(stored).is_err());
    }
}
