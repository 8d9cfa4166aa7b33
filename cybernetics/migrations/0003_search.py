from typing import Any

from django.db import migrations

ADD = "INSERT INTO cybernetics_search (rowid, terms) VALUES (NEW.event_id, NEW.terms);"
REMOVE = "INSERT INTO cybernetics_search (cybernetics_search, rowid, terms) VALUES ('delete', OLD.event_id, OLD.terms);"
CREATE = {
    "sqlite": [
        "CREATE VIRTUAL TABLE cybernetics_search USING fts5(terms, content=cybernetics_searchentry,"
        " content_rowid=event_id, tokenize=ascii, detail=none, columnsize=0)",
        f"CREATE TRIGGER search_insert AFTER INSERT ON cybernetics_searchentry BEGIN {ADD} END",
        f"CREATE TRIGGER search_delete AFTER DELETE ON cybernetics_searchentry BEGIN {REMOVE} END",
    ],
    # Every search reads the whole pending list, so it is kept short.
    "postgresql": [
        "CREATE INDEX cybernetics_search ON cybernetics_searchentry"
        " USING gin (array_to_tsvector(string_to_array(terms, ' '))) WITH (gin_pending_list_limit = 512)"
    ],
}
DROP = {
    "sqlite": ["DROP TRIGGER search_insert", "DROP TRIGGER search_delete", "DROP TABLE cybernetics_search"],
    "postgresql": ["DROP INDEX cybernetics_search"],
}


def running(statements: dict[str, list[str]]) -> Any:
    def run(apps: Any, schema_editor: Any) -> None:
        for statement in statements[schema_editor.connection.vendor]:
            schema_editor.execute(statement)

    return run


class Migration(migrations.Migration):
    dependencies = [("cybernetics", "0002_release_1_1")]

    operations = [migrations.RunPython(running(CREATE), running(DROP))]
