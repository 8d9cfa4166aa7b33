from django.contrib import admin


class AdminSite(admin.AdminSite):
    site_header = "Cybernetics"
