"""For jobs/summary.py, until it reads `Evaluation.reviews`."""

from typing import Any

from runner.inference.review import Review


class _OfClasses(type):
    def __instancecheck__(cls, review: Any) -> bool:
        return review.confusion() is not None


Classes: Any = _OfClasses("Classes", (), {})
Numbers: Any = Review
