"""`audit --data`: from the user's table to its arena."""

from pqverify.auditing.arena import Arena
from pqverify.auditing.entrants import Entrant
from pqverify.auditing.settings import AuditSettings
from pqverify.auditing.tables.table import Table
from pqverify.auditing.tables.table_arena import TableArena
from pqverify.commands.tables.columns import Columns
from pqverify.commands.tables.reading import read_sheet


def arena_for(entrant: Entrant, settings: AuditSettings) -> Arena:
    label = settings.required("label")
    sheet = read_sheet(settings.data, [label], settings.encoding)
    columns = Columns(sheet, settings.decimal)
    labels = columns.labels(label)
    features = columns.features([label, *(settings.ignore or ())], settings.text or ())
    table = Table(features, labels, sheet.other_readings(features))
    return TableArena(entrant, settings, table, tuple(sheet.notes))
