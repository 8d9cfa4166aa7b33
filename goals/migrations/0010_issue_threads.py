import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("goals", "0009_exam"),
    ]

    operations = [
        migrations.AddField(
            model_name="delivery",
            name="is_handed_over",
            field=models.BooleanField(default=False, help_text="Until its issue is withdrawn, or its work merged."),
        ),
        migrations.RemoveField(model_name="delivery", name="issue_told"),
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
