"""Amounts with a currency: $1,299.00, 47.90 USD, 1.299,00 €."""

import polars as pl

_CODES = (
    "AED|ARS|AUD|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|ISK|JPY|KRW|MXN|MYR|NGN|NOK|NZD|PHP"
    "|PLN|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
_CURRENCY = rf"[A-Z]{{0,2}}\p{{Sc}}|{_CODES}|kr\.?|zł|Kč"
_PRICE = rf"^-?({_CURRENCY})\s?-?[0-9][0-9.,\s']*$|^-?[0-9][0-9.,\s']*({_CURRENCY})$"
_WITH_POINT = r"^-?([0-9]{1,3}(,[0-9]{3})+|[0-9]+)(\.[0-9][0-9]?)?$"
_WITH_COMMA = r"^-?([0-9]{1,3}(\.[0-9]{3})+|[0-9]+)(,[0-9][0-9]?)?$"


def prices(cells: pl.Series) -> pl.Series:
    """Null for any other cell, and for all if there are several currencies, which no one rate puts on one scale."""
    cells = cells.set(~cells.str.contains(_PRICE).fill_null(False), None)
    if cells.str.extract(f"({_CURRENCY})").drop_nulls().n_unique() != 1:
        return pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
    amounts = cells.str.replace_all(rf"{_CURRENCY}|[\s']", "")
    has_commas, has_points = (amounts.str.contains(rf"{mark}[0-9][0-9]?$").any() for mark in (",", r"\."))
    if has_commas and not has_points:
        written = amounts.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
        is_clear = amounts.str.contains(_WITH_COMMA)
    else:
        written, is_clear = amounts.str.replace_all(",", "", literal=True), amounts.str.contains(_WITH_POINT)
        if not has_points:  # so 1,299 € may have a decimal comma, as a sign after the number often does
            is_clear &= ~cells.str.contains(r"^-?[0-9]+,")
    return written.cast(pl.Float64, strict=False).set(~is_clear.fill_null(False), None)
