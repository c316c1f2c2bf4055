"""Why a launch failed, from its log."""
