from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("relay", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="approval",
            name="decision_reason",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="webhook",
            name="private_boards",
            field=models.BooleanField(db_default=False, default=False, verbose_name="include private boards"),
        ),
    ]
