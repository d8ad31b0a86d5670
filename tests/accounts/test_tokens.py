from nace_review.accounts import actions, tokens
from nace_review.accounts.actor import SYSTEM, actor_of


def test_a_token_acts_as_its_user_and_takes_one_query(make_user):
    user = make_user("ada", "reviewer", "finance")
    secret = actions.create_token(user=user, acting_user=SYSTEM)
    assert tokens.authenticate(secret) == actor_of(user)
