from typing import Any

import django.db.models.deletion
from django.db import migrations, models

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
    dependencies = [
        ("cybernetics", "0005_private_boards"),
    ]

    operations = [
        migrations.AddField(
            model_name="chain",
            name="indexed",
            field=models.PositiveBigIntegerField(default=0, help_text="The last event that a search can find."),
        ),
        migrations.AddField(
            model_name="chain",
            name="broken",
            field=models.JSONField(blank=True, help_text="What the last verification found, if anything.", null=True),
        ),
        migrations.CreateModel(
            name="SearchEntry",
            fields=[
                (
                    "event",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="entry",
                        serialize=False,
                        to="cybernetics.event",
                    ),
                ),
                ("text", models.TextField()),
                ("terms", models.TextField()),
            ],
        ),
        migrations.RunPython(running(CREATE), running(DROP)),
    ]
