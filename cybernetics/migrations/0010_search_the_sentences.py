from typing import Any

from django.db import migrations


def empty_the_index(apps: Any, schema_editor: Any) -> None:
    """Workers fill it again, now with the sentences that the pages show."""
    apps.get_model("cybernetics", "SearchEntry").objects.all().delete()
    apps.get_model("cybernetics", "Chain").objects.update(indexed=0)


class Migration(migrations.Migration):
    dependencies = [("cybernetics", "0009_visits")]

    operations = [migrations.RunPython(empty_the_index)]
