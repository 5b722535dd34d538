"""The words, besides numerals, in which numbers, signs and abbreviations are said in each language.

An entry is `written=said/said`, with the commonest way first. An empty way means that it can be left unsaid.
The keys in angle brackets are roles and not spellings. A language that is not here has its numerals alone.
"""

SIGNS = {
    "en": """<point>=point; <minus>=minus/negative; <to>=to//through; <over>=over/out of/slash/;
        <and>=and/; <hour>=o'clock/; <day>=/the; <of>=of/; <cents>=cents/cent/pence/; <zero>=oh/zero;
        %=percent/per cent; ‰=per mille; &=and; +=plus; @=at; #=number/hash; §=section; ×=times/by;
        ÷=divided by; ±=plus or minus; °=degrees/degree; °C=degrees celsius/degrees/degrees centigrade;
        .=dot/point/; °F=degrees fahrenheit/degrees; $=dollars/dollar/bucks/; €=euros/euro/;
        £=pounds/pound/quid/; ¥=yen/yuan; ₹=rupees; ¢=cents/cent; ½=a half/one half/half;
        ¼=a quarter/one quarter; ¾=three quarters; ==equals; ²=squared; ³=cubed""",
    "de": """<point>=komma; <minus>=minus; <to>=bis//zu; <over>=durch/von/; <and>=/und; <hour>=uhr/;
        <cents>=/cent; %=prozent; ‰=promille; &=und; +=plus; §=paragraf; ×=mal; °=grad;
        °C=grad/grad celsius; .=punkt/; $=dollar; €=euro; £=pfund; ½=einhalb/ein halb; ==gleich""",
    "fr": """<point>=virgule; <minus>=moins; <to>=à/; <over>=sur/; <and>=/et; <hour>=heures/heure;
        <cents>=/centimes; %=pour cent; &=et; +=plus; ×=fois; °=degrés; °C=degrés/degrés celsius;
        .=point/; $=dollars; €=euros; £=livres; ½=et demi/un demi; ==égale""",
    "es": """<point>=coma/punto/con; <minus>=menos; <to>=a/; <over>=sobre/de/; <and>=con/y/;
        <hour>=/y/horas; <of>=de; <year>=de/del; <cents>=/céntimos/centavos; %=por ciento; &=y; +=más;
        ×=por; °=grados; .=punto/; °C=grados/grados centígrados; $=dólares/pesos/dólar; €=euros/euro;
        £=libras; ==igual a""",
    "it": """<point>=virgola; <minus>=meno; <to>=a/; <over>=su/; <and>=e/; <hour>=e/; <cents>=/centesimi;
        %=per cento; &=e; +=più; °=gradi; °C=gradi; $=dollari; €=euro; £=sterline""",
    "pt": """<point>=vírgula; <minus>=menos; <to>=a/; <and>=e/; <hour>=e/horas/horas e; <of>=de;
        <year>=de; <cents>=centavos/; %=por cento; &=e; +=mais; °=graus; °C=graus; $=dólares/reais;
        €=euros; £=libras""",
    "nl": """<point>=komma; <minus>=min; <to>=tot/; <and>=/en; <hour>=uur/; <cents>=/cent; %=procent;
        &=en; +=plus; °=graden; °C=graden; $=dollar; €=euro; £=pond""",
    "ja": """<point>=点; <minus>=マイナス; <to>=から/; <hour>=時; <minute>=分; %=パーセント; °=度; °C=度;
        $=ドル; €=ユーロ; ¥=円""",
    "zh": """<point>=点; <minus>=负/零下; <to>=到/至/比/; <hour>=点; <minute>=分/; %=百分之; +=加; °=度;
        °C=度/摄氏度; $=美元/元/块; €=欧元; £=英镑; ¥=元/块""",
}

UNITS = {
    "en": """km=kilometers/kilometres/kilometer/k; m=meters/metres/meter/million;
        cm=centimeters/centimeter; mm=millimeters/millimeter; kg=kilograms/kilos/kilogram; g=grams/gram;
        mg=milligrams; l=liters/liter; ml=milliliters; lb=pounds/pound; lbs=pounds; oz=ounces/ounce;
        ft=feet/foot; mi=miles/mile; yd=yards; mph=miles per hour/miles an hour;
        km/h=kilometers per hour/kilometers an hour; h=hours/hour; hr=hour/hours; hrs=hours;
        min=minutes/minute; mins=minutes; s=seconds/second; sec=seconds/second; ms=milliseconds;
        hz=hertz; khz=kilohertz; mhz=megahertz; ghz=gigahertz; kb=kilobytes; mb=megabytes/megs;
        tb=terabytes; gb=gigabytes/gigs; w=watts; kw=kilowatts; kwh=kilowatt hours; v=volts; db=decibels;
        k=thousand; bn=billion; b=billion; x=times; p=pence; am=a m; pm=p m; usd=dollars; eur=euros;
        gbp=pounds""",
    "de": """km=kilometer/kilometern; m=meter/metern; cm=zentimeter; mm=millimeter; kg=kilogramm/kilo;
        g=gramm; l=liter; ml=milliliter; km/h=kilometer pro stunde/stundenkilometer/k m h; h=stunden/uhr;
        min=minuten""",
    "fr": """km=kilomètres; m=mètres; cm=centimètres; mm=millimètres; kg=kilos/kilogrammes; g=grammes;
        l=litres; km/h=kilomètres heure/kilomètres par heure; h=heures; min=minutes""",
    "es": """km=kilómetros; m=metros; cm=centímetros; mm=milímetros; kg=kilos/kilogramos; g=gramos;
        l=litros; km/h=kilómetros por hora; h=horas; min=minutos""",
    "it": "km=chilometri; m=metri; cm=centimetri; kg=chili/chilogrammi; g=grammi; l=litri",
    "pt": "km=quilômetros; m=metros; cm=centímetros; kg=quilos; g=gramas; l=litros; h=horas",
    "nl": "km=kilometer; m=meter; cm=centimeter; kg=kilo/kilogram; g=gram; l=liter",
    "ja": "km=キロ/キロメートル; m=メートル; cm=センチ; kg=キロ/キログラム; g=グラム",
    "zh": "km=公里/千米; m=米/公尺; cm=厘米/公分; kg=公斤/千克; g=克",
}
"""What is read so only after a number."""

ABBREVIATIONS = {
    "en": """mr=mister; mrs=missus/misses; ms=miz/miss; dr=doctor/drive; st=saint/street; prof=professor;
        mt=mount; jr=junior; sr=senior; capt=captain; lt=lieutenant; sgt=sergeant; vs=versus;
        etc=et cetera/and so on; messrs.=messieurs; sen.=senator; rep.=representative; gov.=governor;
        gen.=general; col.=colonel; maj.=major; rev.=reverend; hon.=honorable; pres.=president;
        fr.=father; esq.=esquire; no.=number; nos.=numbers; vol.=volume; fig.=figure; ch.=chapter;
        p.=page; pp.=pages; approx.=approximately; ca.=circa; cf.=compare; viz.=namely;
        e.g.=for example/for instance; i.e.=that is; v.=versus; inc.=incorporated; ltd=limited;
        corp.=corporation; co.=company; bros.=brothers; dept.=department; ave=avenue; blvd=boulevard;
        rd=road; ft.=fort/feet; apt.=apartment; ok=okay; mon.=monday; tue.=tuesday; wed.=wednesday;
        thu.=thursday; fri.=friday; sat.=saturday; sun.=sunday""",
    "de": """dr=doktor; prof.=professor; hr.=herr; fr.=frau; st.=sankt; nr.=nummer; str.=straße;
        z.b.=zum beispiel; d.h.=das heißt; u.a.=unter anderem; usw=und so weiter; bzw=beziehungsweise;
        ca.=zirka; etc=et cetera; vgl.=vergleiche; ggf.=gegebenenfalls; evtl.=eventuell; inkl.=inklusive;
        mio=millionen; mrd=milliarden""",
    "fr": """m.=monsieur; mm.=messieurs; mme=madame; mlle=mademoiselle; dr=docteur; st=saint; ste=sainte;
        etc=et cetera; av.=avenue/avant""",
    "es": """sr=señor; sra=señora; srta=señorita; dr=doctor; dra=doctora; ud=usted; uds=ustedes;
        etc=etcétera; núm=número; pág=página; avda=avenida""",
    "it": "sig.=signor; dott.=dottor; prof.=professor; ecc=eccetera",
    "pt": "sr=senhor; sra=senhora; dr=doutor; dra=doutora; etc=etcétera",
    "nl": "dhr=de heer; mevr=mevrouw; dr=dokter/doctor; bijv=bijvoorbeeld; enz=enzovoort",
}
"""A key with a full stop needs it, and one without may have it."""

MONTHS = {
    "en": "january february march april may june july august september october november december",
    "de": "januar februar märz april mai juni juli august september oktober november dezember",
    "fr": "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "es": "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "it": "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "pt": "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "nl": "januari februari maart april mei juni juli augustus september oktober november december",
}

INFLECTIONS = {
    "en": [(r"^one (?=hundred|thousand|.illion)", "a "), (" and ", " "), ("^zero$", "oh")],
    "de": [("^ein(?=hundert|tausend)", ""), *(("eins$", f"ein{end}") for end in ("", "e", "en", "em", "er"))],
    "fr": [(r"\bun$", "une")],
    "es": [("uno$", "un"), ("uno$", "una"), ("ientos", "ientas")],
    "it": [("uno$", "un"), ("uno$", "una")],
    "pt": [(r"\bum$", "uma"), (r"\bdois$", "duas"), ("entos", "entas")],
    "zh": [("^二(?=$|[百千万亿])", "两")],
}
"""Other forms of a cardinal, each as a pattern and its replacement."""

ORDINAL_INFLECTIONS = {
    "de": [("e$", "en"), ("e$", "er"), ("e$", "es"), ("e$", "em"), ("e$", "ens")],
    "fr": [("premier", "première"), ("^deuxième", "second")],
    "es": [(r"o\b", "a"), ("ero$", "er")],
    "it": [("o$", "a")],
    "pt": [(r"o\b", "a")],
}
