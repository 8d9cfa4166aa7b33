"""Boards that follow a repository.

`upstream` connects one and fetches it. `polling` is the job that a worker does for it, again and again: it fetches,
has `deliveries` follow our branches and `issues` the labelled issues, `pushing` deliver what is owed, and `telling`
show each goal's `standing` on the forge. `hearing` reads what people write there, and `feedback` revises a goal with
it. `writing` has the words of a commit and a pull request, and `local` is `run --branch`. A round's part is in
`goals.rounds.branches`.
"""
