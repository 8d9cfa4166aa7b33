import unittest

from bill import split


class SplitTest(unittest.TestCase):
    def test_an_even_amount(self):
        assert split(900, 3) == [300, 300, 300]

    def test_no_cent_is_lost(self):
        assert split(1000, 3) == [334, 333, 333], split(1000, 3)

    def test_nobody_to_pay(self):
        with self.assertRaises(ValueError):
            split(1000, 0)
