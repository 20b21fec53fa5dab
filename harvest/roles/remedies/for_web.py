FOR_WEB = ()
