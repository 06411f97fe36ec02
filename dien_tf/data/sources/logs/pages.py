"""Files with a list of items in each row, as MIND and EB-NeRD have them."""

from dien_tf.core.sql import literal
from dien_tf.data.sources.tables.table_file import TableFile
from dien_tf.errors import DienError
from dien_tf.features import ids
from dien_tf.features.feature import ITEM

# None of these is looked for by its name: `columns` must map it.
ROLES = ("items", "labelled_items", "clicked_items", "labels", "timestamps")
_LABELLED = r"^(.*)[-:](-?\d+)$"  # as in N123-1


def has_pages(file: TableFile) -> bool:
    return _is_mapped(file, "items") or _is_mapped(file, "labelled_items")


def has_labels(file: TableFile) -> bool:
    return any(_is_mapped(file, role) for role in ("labelled_items", "clicked_items", "labels"))


def _is_mapped(file: TableFile, role: str) -> bool:
    return bool(file.table.columns.get(role))


def parallel_lists(file: TableFile) -> dict[str, str]:
    """SQL for lists of text with an entry for each item: `item`, and any `label` or `timestamp`."""
    role = "labelled_items" if _is_mapped(file, "labelled_items") else "items"
    items = file.entries(role)
    if not file.table.separator and all(length <= 1 for (length,) in file.sample(f"len({items})")):
        raise DienError(
            f"{file.path}: no row of {file.used[role]} divides into several items; give what is "
            f"between them, as in {file.table.advice('separator', ' ')}"
        )
    lists = {"item": items}
    if role == "labelled_items":
        for name, group in (("item", 1), ("label", 2)):
            part = f"nullif(regexp_extract(entry, {literal(_LABELLED)}, {group}), '')"
            lists[name] = f"[{part} FOR entry IN {items}]"
    elif _is_mapped(file, "clicked_items"):
        shown, clicked = file.list_of("items", ITEM), file.list_of("clicked_items", ITEM)
        message = f"a row's {file.used['clicked_items']} holds an item that its page does not: "
        lists["label"] = f"""if(list_has_all({shown}, {clicked}),
            [list_contains({clicked}, id)::VARCHAR FOR id IN {shown}],
            error({literal(message)} || left({file.text("clicked_items")}, 40)))"""
    for name in ("label", "timestamp"):
        if _is_mapped(file, f"{name}s"):
            own = file.entries(f"{name}s")
            message = f"{file.used[f'{name}s']} and {file.used[role]} differ in length in some row"
            lists[name] = f"if(len({own}) = len({items}), {own}, error({literal(message)}))"
    return lists


def one_row_for_each_item(lists: dict[str, str]) -> str:
    """The view `file` with the columns `page_item` and so on. An empty page keeps one row."""
    added = ", ".join(f"unnest({entries}) AS page_{name}" for name, entries in lists.items())
    return f"(SELECT *, {added}, unnest([true]) AS has_a_row FROM file)"


def item_id() -> str:
    return ids.in_sql("page_item", "item")
