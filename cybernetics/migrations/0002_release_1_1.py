import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("cybernetics", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="OutsideAgent",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64, unique=True, verbose_name="name")),
                ("command", models.TextField(verbose_name="command")),
                ("paths", models.JSONField(blank=True, default=list, verbose_name="read-only paths")),
                ("variables", models.JSONField(blank=True, default=dict, verbose_name="variables")),
            ],
            options={
                "verbose_name": "outside agent",
                "verbose_name_plural": "outside agents",
                "ordering": ["name"],
            },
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
        migrations.CreateModel(
            name="SentForm",
            fields=[
                ("reply", models.TextField(blank=True, help_text="Empty until the request has ended well.")),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                (
                    "id",
                    models.CharField(
                        help_text="A keyed hash of all that was sent.", max_length=64, primary_key=True, serialize=False
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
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
        migrations.AddField(
            model_name="board",
            name="members",
            field=models.ManyToManyField(blank=True, related_name="listed_on", to="cybernetics.membership"),
        ),
        migrations.AddField(
            model_name="board",
            name="private",
            field=models.BooleanField(db_default=False, default=False, verbose_name="private"),
        ),
        migrations.AddField(
            model_name="chain",
            name="broken",
            field=models.JSONField(blank=True, help_text="What the last verification found, if anything.", null=True),
        ),
        migrations.AddField(
            model_name="chain",
            name="indexed",
            field=models.PositiveBigIntegerField(default=0, help_text="The last event that a search can find."),
        ),
        migrations.AddField(
            model_name="keyedrequest",
            name="board_id",
            field=models.CharField(
                blank=True, db_default="", default="", help_text="What its reply shows.", max_length=32
            ),
        ),
        migrations.CreateModel(
            name="SigningKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("public_key", models.TextField(help_text="As PEM.")),
                ("encrypted_key", models.TextField()),
                (
                    "organisation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="cybernetics.organisation"
                    ),
                ),
            ],
        ),
    ]
