"""What the pages offer, and what they make of a wrong address."""

import pytest
from django.test import Client
from django.urls import reverse


def test_a_reviewer_is_offered_no_control(scene, team):
    for address in (f"/goals/{scene.goal.pk}/", f"/goals/{scene.approval.goal_id}/", "/inbox/", "/"):
        assert "hx-post" in team.member.web.get(address).text
        assert "hx-post" not in team.reviewer.web.get(address).text


def test_a_signed_out_page_is_told_so_instead_of_redirected(board):
    response = Client().post(reverse("say", args=[board.pk]), {"text": "Hello"}, headers={"HX-Request": "true"})
    assert (response.status_code, "signed out" in response.text) == (403, True)


@pytest.mark.parametrize("query", ["page=-1", "page=x", "page=²", f"page={'9' * 40}", "page=999999999999999", "q=%00"])
def test_nonsense_in_an_address_is_harmless(board, team, query):
    for address in (f"/boards/{board.pk}/?{query}", f"/boards/{board.pk}/?tab=control&{query}", f"/inbox/?{query}"):
        assert team.member.web.get(address).status_code == 200


def test_an_id_that_no_database_could_hold_is_not_found(team):
    for address in (f"/runs/{10**30}/", "/goals/%00/", f"/messages/{10**30}/files/0/"):
        assert team.member.web.get(address).status_code == 404
