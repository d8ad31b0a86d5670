"""Why a delivery was not made. The text of each is safe to show and to log."""


class NotSent(Exception):
    pass


class ReceiverBusy(NotSent):
    def __init__(self, seconds: int) -> None:
        super().__init__(f"The receiver asked for a pause of {seconds:,} s.")
        self.seconds = seconds
