import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("goals", "0009_exam"),
    ]

    operations = [
        migrations.AddField(
            model_name="delivery",
            name="issue_read_at",
            field=models.DateTimeField(
                blank=True,
                help_text="The issue's last change that was read. Empty unless it is open and labelled.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="delivery",
            name="issue_url",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddField(
            model_name="delivery",
            name="labelled_at",
            field=models.DateTimeField(
                default=django.utils.timezone.now, help_text="When its issue was last handed over."
            ),
        ),
        migrations.AddField(
            model_name="delivery",
            name="told_at",
            field=models.DateTimeField(
                default=django.utils.timezone.now, help_text="The last change that the forge has been told of."
            ),
        ),
    ]
