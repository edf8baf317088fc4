import numpy as np

from runner.inference.metrics.ranking import partner_ranks

OWN = np.arange(3)


def test_partners_are_ranked_by_cosine_and_ties_count_against():
    queries = np.array([[1.0, 0], [0, 1], [1, 0.1]])
    partners = np.array([[1.0, 0], [0, 1], [90, 90]])
    assert partner_ranks(queries, partners, OWN, OWN).tolist() == [0, 0, 1]
    assert partner_ranks(np.ones((3, 2)), np.ones((3, 2)), OWN, OWN).tolist() == [2, 2, 2]


def test_copies_of_a_partner_or_of_a_query_are_no_rivals():
    vectors = np.array([[1.0, 0], [1, 0], [0, 1]])
    copies = np.array([0, 0, 1])
    assert partner_ranks(vectors, vectors, OWN, copies).tolist() == [0, 0, 0]
    assert partner_ranks(vectors, np.array([[1, 0], [1, 0.5], [0, 1]]), copies, OWN).tolist() == [0, 0, 0]
