"""Formulas that were never calculated, which a workbook's reader gives as empty or as 0."""

import io
import re
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile


def check_formulas_have_values(path: Path, sheet: str) -> None:
    """Programs that write formulas store no value, or store 0 and ask for a recalculation."""
    with ZipFile(path) as archive:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        xml = archive.read(_sheet_path(archive, book, sheet))
    if not re.search(rb"[<:]f[\s/>]", xml):
        return
    stale = any(calc.get("fullCalcOnLoad") in ("1", "true") for calc in book.iterfind("{*}calcPr"))
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        if not element.tag.endswith("}row"):
            continue
        for cell in element.iterfind("{*}c[{*}f]"):
            value = cell.findtext("{*}v")
            gives_empty_text = value == "" and cell.get("t") == "str"
            if (not value and not gives_empty_text) or (stale and value == "0"):
                raise ValueError(
                    f"Cell {cell.get('r')} of sheet {sheet!r} holds a formula that was never "
                    "calculated. Open the workbook in a spreadsheet, recalculate it and save it."
                )
        element.clear()


def _sheet_path(archive: ZipFile, book: ElementTree.Element, sheet: str) -> str:
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.attrib["Target"] for link in links}
    entry = next(entry for entry in book.iterfind(".//{*}sheet") if entry.get("name") == sheet)
    target = next(targets[value] for key, value in entry.items() if key.endswith("}id"))
    return target[1:] if target.startswith("/") else f"xl/{target}"
