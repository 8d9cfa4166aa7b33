from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("goals", "0008_decision_reasons"),
    ]

    operations = [
        migrations.AddField(
            model_name="workspacechange",
            name="lost",
            field=models.JSONField(
                blank=True, help_text="The files of `current` that it deleted or replaced.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="workspacechange",
            name="kind",
            field=models.CharField(
                choices=[
                    ("merge", "Merge"),
                    ("undo", "Undo"),
                    ("upload", "Upload"),
                    ("delete", "Delete"),
                    ("restore", "Restore"),
                    ("clone", "Clone"),
                    ("session", "session agent's tool call"),
                ],
                max_length=10,
            ),
        ),
    ]
