from django.urls import path

from goals.pages.views import routines

urlpatterns = [
    path("boards/<slug:board_id>/routines/new/", routines.new, name="new_routine"),
    path("routines/<slug:routine_id>/", routines.edit, name="edit_routine"),
    path("routines/<slug:routine_id>/run/", routines.run, name="run_routine"),
    path("routines/<slug:routine_id>/switch/", routines.switch, name="switch_routine"),
    path("routines/<slug:routine_id>/delete/", routines.delete, name="delete_routine"),
]
