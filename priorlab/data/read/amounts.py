"""Numbers as people write them: 1,299.25, 113,39, $1,299.00, 47.90 USD, 1.299,00 €."""

import polars as pl

_CODES = (
    "AED|ARS|AUD|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|ISK|JPY|KRW|MXN|MYR|NGN|NOK|NZD|PHP"
    "|PLN|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
_CURRENCY = rf"[A-Z]{{0,2}}\p{{Sc}}|{_CODES}|kr\.?|zł|Kč"
_AMOUNT = rf"^-?({_CURRENCY})\s?-?[0-9][0-9.,\s']*$|^-?[0-9][0-9.,\s']*({_CURRENCY})?$"
_DECIMALS = r"([0-9][0-9]?|[0-9]{4,})"  # three digits may be thousands
_WITH_POINT = r"^-?([0-9]{1,3}(,[0-9]{3})+|[0-9]+)(\.[0-9]+)?$"
_WITH_COMMA = r"^-?([0-9]{1,3}(\.[0-9]{3})+|[0-9]+)(,[0-9]+)?$"


def amounts(cells: pl.Series) -> pl.Series:
    """The whole column decides its decimal mark. A cell that could mean two numbers is null, as is any other text.

    All are null if there are several currencies, which no one rate puts on one scale.
    """
    cells = cells.set(~cells.str.contains(_AMOUNT).fill_null(False), None)
    if cells.str.extract(f"({_CURRENCY})").drop_nulls().n_unique() > 1:
        return pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
    digits = cells.str.replace_all(rf"{_CURRENCY}|[\s']", "")
    has_commas, has_points = (digits.str.contains(rf"{mark}{_DECIMALS}$").any() for mark in (",", r"\."))
    if has_commas and not has_points:
        written = digits.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
        is_clear = digits.str.contains(_WITH_COMMA)
    else:
        written, is_clear = digits.str.replace_all(",", "", literal=True), digits.str.contains(_WITH_POINT)
        if not has_points:  # so 1,299 may have a decimal comma, unless a sign leads it; and 1.299 € may be thousands
            is_clear &= ~cells.str.contains(r"^-?[0-9]{1,3},[0-9]{3}([^,]|$)")
            is_clear &= ~(cells.str.contains(_CURRENCY) & digits.str.contains(".", literal=True))
    return written.cast(pl.Float64, strict=False).set(~is_clear.fill_null(False), None)
