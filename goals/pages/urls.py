from django.urls import URLPattern, URLResolver, include, path
from django.views.i18n import set_language

from goals.pages.views import board, confirming, environment, files, goal, home, privacy, repositories, requests, runs

of_a_board = [
    path("", board.board_page, name="board"),
    path("messages/", board.earlier_messages, name="earlier_messages"),
    path("say/", board.say, name="say"),
    path("control-mode/", board.control_mode, name="control_mode"),
    path("goals/", board.new_goal, name="new_goal"),
    path("upload/", board.upload, name="upload"),
    path("clone/", board.clone, name="clone"),
    path("settings/", environment.board_settings, name="board_settings"),
    path("access/", privacy.board_access, name="board_access"),
    path("repository/", repositories.change, name="board_repository"),
    path("sync/", repositories.sync, name="sync"),
    path("suggestions/", environment.take_suggestions, name="take_suggestions"),
    path("hosts/", environment.allow_host, name="allow_host"),
]
of_a_round = [
    path("diff/", files.diff, name="diff"),
    path("patch/", files.patch, name="round_patch"),
    path("artifacts/<int:index>/", files.artifact, name="artifact"),
    path("undo/", goal.undo, name="undo"),
    path("deferred/<int:index>/", goal.start_deferred, name="start_deferred"),
]
of_a_goal: list[URLPattern | URLResolver] = [
    path("", goal.goal_page, name="goal"),
    path("answer/", goal.answer, name="answer"),
    path("continue/", goal.carry_on, name="continue"),
    path("revise/", goal.revise, name="revise"),
    path("cancel/", goal.cancel, name="cancel"),
    path("budget/", goal.budget, name="budget"),
    path("drift/", confirming.drift, name="drift"),
    path("confirm/", confirming.confirm, name="confirm"),
    path("allow-changes/", confirming.allow, name="allow_changes"),
    path("recheck/", confirming.recheck, name="recheck"),
    path("resolve/", confirming.resolve, name="resolve"),
    path("discard/", confirming.discard, name="discard"),
    path("patch/", files.patch, name="patch"),
    path("evidence/", files.evidence, name="evidence"),
    path("rounds/<int:round_number>/", include(of_a_round)),
]
urlpatterns = [
    path("", home.home, name="home"),
    path("inbox/", home.inbox, name="inbox"),
    path("demo/", home.demo, name="demo"),
    path("language/", set_language, name="set_language"),
    path("orgs/<slug:slug>/key/", files.public_key, name="public_key"),
    path("boards/", home.new_board, name="new_board"),
    path("repositories/", repositories.new_board, name="new_repository_board"),
    path("repositories/<slug:board_id>/webhook/", repositories.webhook, name="repository_webhook"),
    path("boards/<slug:board_id>/", include(of_a_board)),
    path("goals/<str:goal_id>/", include(of_a_goal)),
    path("messages/<int:message_id>/again/", board.say_again, name="say_again"),
    path("messages/<int:message_id>/files/<int:index>/", files.attachment, name="attachment"),
    path("approvals/<int:approval_id>/", requests.answer_approval, name="answer_approval"),
    path("approvals/<int:approval_id>/revoke/", requests.revoke_grant, name="revoke_grant"),
    path("proposals/<int:proposal_id>/", requests.answer_proposal, name="answer_proposal"),
    path("runs/<int:run_id>/", runs.run_page, name="run"),
    path("runs/<int:run_id>/steps/", runs.earlier_steps, name="earlier_steps"),
]
