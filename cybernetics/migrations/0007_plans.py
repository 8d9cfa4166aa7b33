import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("cybernetics", "0006_search"),
    ]

    operations = [
        migrations.AddField(
            model_name="board",
            name="auto_confirm",
            field=models.CharField(
                blank=True,
                choices=[("tested", "Tested"), ("held-out", "Held Out")],
                db_default="",
                default="",
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="board",
            name="auto_confirm_by",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="board",
            name="auto_confirm_since",
            field=models.DateTimeField(blank=True, db_index=True, null=True),
        ),
    ]
