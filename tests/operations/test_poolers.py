import pytest
from django.db import connection


@pytest.mark.postgresql
def test_no_start_up_parameter_is_sent_and_an_idle_transaction_still_ends(database):
    assert "options" not in connection.get_connection_params()
    with connection.cursor() as cursor:
        cursor.execute("SHOW idle_in_transaction_session_timeout")
        assert cursor.fetchone() == ("10s",)
