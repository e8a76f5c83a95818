import pytest

from recsim.data.query_text import normalise
from recsim.queries.personal import looks_personal


@pytest.mark.parametrize(
    "query",
    [
        "ann@example.com",
        "order for Ann.Lee+shop@mail.example.co.uk please",
        "ann @ example.com",
        "ann@gmail",
        "ann%40example.com",
        "аня@пример.рф",
        "555-0100",
        "202-555-0143",
        "(202) 555-0143",
        "202.555.0143",
        "call 2025550143",
        "tel2025550143",
        "+1 202 555 0143",
        "+442079460958",
        "020 7946 0958",
        "07700900123",
        "01 99 00 12 34",
        "98765 43210",
        "２０２-５５５-０１４３",
        "٠٧٧٠٠٩٠٠١٢٣",
        "4111111111111111",
        "4111 1111 1111 1111",
        "item 4111-1111-1111-1111",
        "3782 822463 10005",
        "4111111111111111 12/29",
        "2020 2021 2022 2023 4111 1111",
        "078-05-1120",
    ],
)
def test_personal_details_are_recognised(query):
    assert looks_personal(normalise(query))


@pytest.mark.parametrize(
    "query",
    [
        "tent",
        "wh-1000xm4",
        "rtx 4090 24gb",
        "48-11-1850",
        "dcd771c2",
        "100123456",
        "036000291452",
        "4006381333931",
        "978-0-306-40615-7",
        "isbn 0306406152",
        "sku 1001234567",
        "205/55 r16",
        "1920x1080",
        "1920 1080 144",
        "500-1000 watt",
        "10 12 14 16 18",
        "2019 2020 2021",
        "calendar 2024-2025",
        "2024-01-15",
        "192.168.1.1",
        "1-1/2 x 3-1/2",
        "5w30 @ 5l",
        "2@3.50",
        "c++ 20",
    ],
)
def test_products_sizes_and_dates_are_not(query):
    assert not looks_personal(normalise(query))
