import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("goals", "0010_routines"),
    ]

    operations = [
        migrations.AddField(
            model_name="goal",
            name="after",
            field=models.JSONField(blank=True, db_default=[], default=list, verbose_name="comes after"),
        ),
        migrations.AddField(
            model_name="goal",
            name="auto_confirmed",
            field=models.BooleanField(db_default=False, default=False, help_text="By an admin's standing decision."),
        ),
        migrations.AddField(
            model_name="goal",
            name="awaited",
            field=models.JSONField(
                blank=True, help_text="Those of `after` that hold it back, until none does.", null=True
            ),
        ),
        migrations.AddField(
            model_name="goal",
            name="checks_by_people",
            field=models.JSONField(
                blank=True, db_default=[], default=list, help_text="Those of its checks that a person set or accepted."
            ),
        ),
        migrations.AddField(
            model_name="goal",
            name="left_to_people",
            field=models.TextField(
                blank=True,
                db_default="",
                default="",
                help_text="Why the board's standing decision does not confirm it.",
            ),
        ),
        migrations.AddField(
            model_name="lineage",
            name="isolates_if_busy",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="Nobody chose, so it is settled once its goal has stopped waiting.",
            ),
        ),
        migrations.AddField(
            model_name="lineage",
            name="plan",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="lineages",
                to="goals.proposal",
            ),
        ),
        migrations.AlterField(
            model_name="proposal",
            name="goal",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="proposals",
                to="goals.goal",
            ),
        ),
        migrations.AlterField(
            model_name="round",
            name="kind",
            field=models.CharField(
                choices=[
                    ("work", "Work"),
                    ("recheck", "Measures again"),
                    ("resolve", "Resolves a conflict"),
                    ("catch-up", "Takes in others’ work"),
                ],
                default="work",
                max_length=10,
            ),
        ),
    ]
