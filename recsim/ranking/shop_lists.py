"""The lists that a shop's pages need, beside `recommend` and `similar_items`."""

from recsim.ranking.questions import Questions


class ShopQuestions(Questions):
    pass
