from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("relay", "0002_private_boards"),
    ]

    operations = [
        migrations.AddField(model_name="approval", name="decision_reason", field=models.TextField(blank=True)),
    ]
